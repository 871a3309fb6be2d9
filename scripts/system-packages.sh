#!/bin/sh
# Installs the Debian packages that are missing for each GROUP: run, test or bench.
set -eu
missing=
need() { # PACKAGE PROGRAM_OR_PATH...
  package=$1
  shift
  for program; do PATH=$PATH:/usr/sbin command -v "$program" >/dev/null && return; done
  missing="$missing $package"
}

for group; do
  case $group in
  run)
    need podman podman
    need git git
    need runc runc
    need uidmap newuidmap
    need slirp4netns slirp4netns pasta
    need iproute2 ip
    # Only a machine that reaches no container registry uses this.
    if command -v apt-get >/dev/null; then need mmdebstrap mmdebstrap; fi
    ;;
  test)
    need postgresql /usr/lib/postgresql/*/bin/initdb
    need passt pasta
    need acl setfacl
    need gnupg gpg
    need procps pgrep
    need xvfb Xvfb
    for name in slirp4netns iptables git-lfs tmux sudo pass openssl xclip zsh fish zstd; do need $name $name; done
    ;;
  bench) need pgbouncer pgbouncer ;;
  esac
done

[ -n "$missing" ] || exit 0
command -v apt-get >/dev/null || { echo "Install these, then run make again:$missing" >&2; exit 1; }
echo "Installing with apt-get:$missing"
sudo=$([ "$(id -u)" = 0 ] || echo sudo)
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
