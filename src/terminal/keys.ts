// The keys that ags itself must notice among what is typed.

/** Ctrl and a letter: as a plain byte, in kitty's keyboard protocol with any of the lock keys on, and in xterm's. */
function controlKey(letter: string): (keys: Buffer) => boolean {
  const code = letter.charCodeAt(0);
  const plain = String.fromCharCode(code % 32);
  const pattern = new RegExp(`^(${plain}|\x1b\\[${code}(:\\d*){0,2};(5|69|133|197)(:1)?u|\x1b\\[27;5;${code}~)$`);
  // It must come by itself. Inside pasted text, or a terminal's reply to the agent, those bytes are not the user's key.
  return (keys) => keys.length < 32 && pattern.test(keys.toString("latin1"));
}

export const isPasteKey = controlKey("v");
export const isSuspendKey = controlKey("z");
