#!/bin/sh
# Stands in for git where the agent can write only a part of the work tree. There `git switch` changes the files that
# it can, and reports success. This goes back to where it started, and fails.
git=$(PATH=${PATH#*/ags/bin:} command -v git) || { echo "git: not found" >&2; exit 127; }
directory=. command=${1-}
[ "$command" != -C ] || directory=${2-.} command=${3-}
here() { "$git" -C "$directory" -c core.hooksPath=/dev/null -c core.quotePath=false "$@"; }
case " $* $(here config "alias.$command" 2>/dev/null) " in
*" switch "* | *" checkout "*) ;;
*) exec "$git" "$@" ;;
esac

before=$(here rev-parse --quiet --verify HEAD 2>/dev/null) || exec "$git" "$@"
branch=$(here symbolic-ref --quiet --short HEAD)
"$git" "$@"
status=$?
directory=$(here rev-parse --show-toplevel) || exit $status
stuck=$(here diff-tree -r --name-only "$before" HEAD | while IFS= read -r path; do
  parent=$directory/${path#\"}
  parent=${parent%/*}
  until [ -d "$parent" ]; do parent=${parent%/*}; done
  [ -w "$parent" ] || printf '%s\n' "$path"
done)
[ -n "$stuck" ] || exit $status

printf '%s\n' "$stuck" | here --literal-pathspecs reset --quiet "$before" --pathspec-from-file=-
here checkout --quiet "${branch:-$before}" --
echo "ags: that switch would change read-only files, so it was undone; launch from the top of the repository" >&2
exit 1
