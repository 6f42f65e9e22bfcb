# Shared by the scripts beside it. It moves to the top of the checkout.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

as_root() { if [[ $(id -u) == 0 ]]; then "$@"; else sudo "$@"; fi; }

# need PROGRAM [PACKAGE]: installs the system's package if the program is missing.
need() {
  local program=$1 package=${2:-$1}
  have "$program" && return
  say "Installing the system package $package, because $program is missing"
  if have apt-get; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$package" >/dev/null
  elif have brew; then
    brew install "$package"
  elif have dnf; then
    as_root dnf install -y "$package"
  elif have pacman; then
    as_root pacman -S --noconfirm "$package"
  else
    die "no known package manager" "install $package, then run this again"
  fi
}

# Node 22, pi and the TypeScript checkers, at the locked versions, inside the checkout.
need_node_tools() {
  local tools=$PWD/tests/node
  if ! cmp -s "$tools/package-lock.json" "$tools/node_modules/.installed-lock"; then
    need npm
    say "Installing Node 22, pi and the TypeScript checkers in tests/node/node_modules"
    (cd "$tools" && npm ci --loglevel=error)
    cp "$tools/package-lock.json" "$tools/node_modules/.installed-lock"
  fi
  PATH=$tools/node_modules/.bin:$PATH
}

have cargo || die "cargo is missing" "install Rust from https://rustup.rs"
