// What each agent gets of the user's own set-up. These are lists of what may cross: the same directories hold logins,
// history, and settings with tokens and commands in them.

export interface SetUpList {
  /** The agent's directory under the home, and the caller's variable that moves it on the host. */
  directory: string;
  variable?: string;
  /** Files and directories in it, copied whole. */
  items: string[];
  /** For each file of settings, the dotted keys that may cross. */
  settings: Record<string, string[]>;
  /** Whether it also reads the skills in ~/.agents. */
  hasSharedSkills?: boolean;
}

const words = (text: string): string[] => text.trim().split(/\s+/);

export const CLAUDE_SET_UP: SetUpList = {
  directory: ".claude",
  variable: "CLAUDE_CONFIG_DIR",
  items: words("CLAUDE.md rules skills commands agents output-styles themes keybindings.json"),
  settings: {
    "settings.json": words(`model effortLevel alwaysThinkingEnabled outputStyle language theme editorMode verbose
      attribution includeCoAuthoredBy includeGitInstructions respectGitignore cleanupPeriodDays spinnerTipsEnabled
      spinnerVerbs showTurnDuration prefersReducedMotion autoCompactEnabled autoMemoryEnabled
      permissions.allow permissions.ask permissions.deny permissions.defaultMode`),
    // On the host this one is beside the directory, and is mostly history. Only ags's own configuration fills it.
    ".claude.json": [],
  },
};

export const CODEX_SET_UP: SetUpList = {
  directory: ".codex",
  variable: "CODEX_HOME",
  items: words("AGENTS.md AGENTS.override.md skills prompts rules agents themes"),
  settings: {
    "config.toml": words(`model review_model model_reasoning_effort model_reasoning_summary model_verbosity personality
      plan_mode_reasoning_effort service_tier developer_instructions approval_policy web_search hide_agent_reasoning
      file_opener project_doc_fallback_filenames project_doc_max_bytes tui.theme tui.animations tui.status_line
      tui.alternate_screen tui.keymap tui.vim_mode_default tui.show_tooltips`),
  },
  hasSharedSkills: true,
};

export const GEMINI_SET_UP: SetUpList = {
  directory: ".gemini",
  items: words("GEMINI.md commands skills agents policies keybindings.json"),
  settings: {
    "settings.json": words(`model ui general.vimMode general.defaultApprovalMode context.fileName
      context.fileFiltering tools.allowed tools.confirmationRequired tools.exclude tools.core skills`),
  },
  hasSharedSkills: true,
};

export const PI_SET_UP: SetUpList = {
  directory: ".pi/agent",
  variable: "PI_CODING_AGENT_DIR",
  items: words(
    "AGENTS.md AGENTS.override.md CLAUDE.md SYSTEM.md APPEND_SYSTEM.md skills prompts themes keybindings.json",
  ),
  settings: {
    "settings.json": words(`defaultProvider defaultModel defaultThinkingLevel modelThinkingLevels thinkingBudgets
      enabledModels hideThinkingBlock steeringMode followUpMode doubleEscapeAction treeFilterMode defaultTools compaction
      branchSummary theme quietStartup tuiMode editorPaddingX outputPad terminal images markdown retry enableSkillCommands`),
    "mcp.json": [],
  },
  hasSharedSkills: true,
};

export const OPENCODE_SET_UP: SetUpList = {
  directory: ".config/opencode",
  items: words("AGENTS.md command commands skill skills agent agents themes"),
  settings: {
    "opencode.json": words(
      "model small_model default_agent theme keybinds permission tools compaction username command",
    ),
    "tui.json": words("theme keybinds scroll_speed scroll_acceleration diff_style"),
  },
  hasSharedSkills: true,
};

export const GROK_SET_UP: SetUpList = {
  directory: ".grok",
  variable: "GROK_HOME",
  items: words("AGENTS.md rules skills commands agents personas pager.toml"),
  settings: {
    // Neither table may cross whole: `models` has extra_headers, and `ui` has the status line's command.
    "config.toml": words(`models.default models.default_reasoning_effort ui.theme ui.auto_dark_theme ui.auto_light_theme
      ui.vim_mode ui.simple_mode ui.compact_mode ui.screen_mode ui.show_thinking_blocks ui.show_timestamps
      ui.scroll_speed ui.invert_scroll ui.permission_mode permission skills.disabled`),
  },
  hasSharedSkills: true,
};

export const SHARED_SKILLS: SetUpList = { directory: ".agents", items: ["skills"], settings: {} };
