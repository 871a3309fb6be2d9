#!/bin/sh
':' //; : '
/*'
# The first lines of the built ags are read by sh as commands and by Node as a comment.
case $0 in *-conductor)
  # The caller of a conductor chooses neither Node nor its options.
  PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  unset -v _ $(env | sed -nE 's,^((NODE|OPENSSL|UV)_[A-Za-z0-9_]*)=.*,\1,p')
esac
# With this variable set, Node parses every root certificate before it runs a line. main.ts puts it back.
export AGS_EXTRA_CA_CERTS="${NODE_EXTRA_CA_CERTS-}"
unset NODE_EXTRA_CA_CERTS
# Node forgets that nohup has made it ignore SIGHUP. A shell cannot trap a signal that it was started ignoring.
export AGS_IGNORES_HANGUP=yes
trap AGS_IGNORES_HANGUP= HUP; kill -HUP $$; trap - HUP
# An agent may have written the current directory, or any project's packages, so Node is never taken from there.
set -f; IFS=:
for ags_bin in $PATH; do
  case $ags_bin in [!/]* | "" | *node_modules*) continue ;; esac
  [ -x "$ags_bin/node" ] || continue
  if ! [ . -ef "${HOME-}" ] && ! [ . -ef / ]; then
    case $ags_bin in "$PWD"/?*) continue ;; esac
    ags_up=$ags_bin
    until [ "$ags_up" -ef / ] || ! [ -d "$ags_up" ]; do [ "$ags_up" -ef . ] && continue 2; ags_up=$ags_up/..; done
  fi
  exec "$ags_bin/node" -- "$0" "$@"
done
echo "ags: Node is not on PATH outside this directory; install Node 20.19 or later" >&2
exit 125
*/
