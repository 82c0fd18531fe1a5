#!/bin/sh
# Installs what is missing from the named groups of packages.txt, and does nothing where all is there.
# Usage: install_packages.sh GROUP...
set -eu

wanted=$(awk -v groups=" $* " '
  /^\[/ { chosen = index(groups, " " substr($1, 2, length($1) - 2) " "); next }
  chosen && NF && !/^#/ { print $1 }' "$(dirname "$0")/packages.txt" | xargs)

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt-get, so it is taken to have its own equivalents of: $wanted" >&2
  exit 0
fi

missing=
for package in $wanted; do
  dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" != 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing, and there is no sudo. As root, run: apt-get install$missing" >&2
    exit 1
  fi
  as_root=sudo
fi

echo "Installing:$missing"
# One unreachable repository must not stop the others from serving.
$as_root apt-get update -qq || true
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
