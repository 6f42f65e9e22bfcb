# Shared by the scripts beside it. It moves to the top of the checkout.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Most tests spend their time waiting for other processes.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(getconf _NPROCESSORS_ONLN) + 2))}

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
  install_package "$package"
}

install_package() {
  local package=$1
  if have apt-get; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$package" >/dev/null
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

# npm_install FOLDER WHAT: installs the folder's packages at their locked versions.
npm_install() {
  cmp -s "$1/package-lock.json" "$1/node_modules/.installed-lock" && return
  need npm
  say "Installing $2 in $1/node_modules"
  (cd "$1" && npm ci --loglevel=error)
  cp "$1/package-lock.json" "$1/node_modules/.installed-lock"
}

need_node_tools() {
  npm_install tests/node "Node 22, pi, pi-acp and the TypeScript tools"
  PATH=$PWD/tests/node/node_modules/.bin:$PATH
}

# The real tools of users' projects.
need_project_tools() {
  local tools=target/tools
  npm_install tests/node/runners "vitest, jest and esbuild"
  npm_install tests/node/neighbours "pi-subagents"
  need git-crypt
  need git-lfs
  need go golang-go
  need python3
  cat tests/python/*.txt | cmp -s - "$tools/installed" && return
  python3 -c 'import ensurepip' 2>/dev/null || need python3-venv
  say "Installing uv, poetry, ruff and some wheels in $tools"
  python3 -m venv --clear "$tools/venv"
  "$tools/venv/bin/pip" install --quiet --requirement tests/python/tools.txt
  "$tools/venv/bin/pip" download --quiet --dest "$tools/wheels" --requirement tests/python/wheels.txt
  mkdir -p "$tools/bin"
  ln -sf ../venv/bin/{poetry,ruff,uv} "$tools/bin"
  ln -sf "$(python3 -c 'import os, sys; print(os.path.realpath(sys.executable))')" "$tools/bin/python3"
  cat tests/python/*.txt >"$tools/installed"
}

# Releases of other people's projects, and pytest and googletest to test them with.
need_real_projects() {
  local to=$PWD/target/tools/projects wheels=$PWD/target/tools/wheels
  local python=(parse==1.20.1 parse==1.20.2 inflection==0.3.1 inflection==0.4.0 pluggy==1.5.0 pluggy==1.6.0)
  local node=(zod@4.1.9 zod@4.1.11 json-schema-traverse@0.3.1 json-schema-traverse@0.4.1)
  local crate='shlex = "=1.2.1"' stamp archive release
  need g++
  if ! echo '#include <gtest/gtest.h>' | g++ -E -x c++ - &>/dev/null; then
    say "Installing googletest"
    if have apt-get; then install_package libgtest-dev; else install_package googletest; fi
  fi
  stamp="${python[*]} ${node[*]} $crate $(cat tests/python/wheels.txt)"
  [[ $(cat "$to/installed" 2>/dev/null) != "$stamp" ]] || return 0
  say "Fetching some real projects into $to"
  rm -rf "$to"
  mkdir -p "$to/fetch/src"
  (
    cd "$to/fetch"
    python3 -m venv ../venv
    ../venv/bin/pip install --quiet --no-index --find-links "$wheels" pytest
    ../venv/bin/pip install --quiet setuptools-scm==9.2.2
    for release in "${python[@]}"; do
      ../../venv/bin/pip download --quiet --no-deps --no-binary "${release%==*}" "$release"
    done
    npm pack --silent "${node[@]}" >/dev/null
    for archive in *gz; do
      mkdir "../${archive%.t*}"
      tar -xzf "$archive" --strip-components=1 -C "../${archive%.t*}"
    done
    touch src/lib.rs
    printf '[workspace]\n[package]\nname = "a"\nedition = "2021"\n[dependencies]\n%s\n' "$crate" >Cargo.toml
    cargo vendor --quiet --respect-source-config >/dev/null
    mv vendor/shlex ..
    # Debian has the source of Go's libraries, and so needs no module proxy.
    if have apt-get; then
      apt-get download -qq golang-github-google-uuid-dev 2>/dev/null ||
        { as_root apt-get update -qq && apt-get download -qq golang-github-google-uuid-dev; }
      dpkg -x ./*.deb deb
      mv deb/usr/share/gocode/src/github.com/google/uuid ..
    else
      GOMODCACHE=$PWD/go go mod download -modcacherw github.com/google/uuid@v1.3.0
      mv go/github.com/google/uuid@v1.3.0 ../uuid
    fi
  )
  rm -rf "$to/fetch"
  echo "$stamp" >"$to/installed"
}

# The tests start their own sshd and Slurm, on loopback.
need_servers() {
  need ssh openssh-client
  need tcsh
  if ! have /usr/sbin/sshd; then
    # Debian's package would otherwise start a server for the whole machine.
    as_root mkdir -p /etc/ssh
    as_root touch /etc/ssh/sshd_not_to_be_run
    need /usr/sbin/sshd openssh-server
  fi
  [[ $(id -u) != 0 ]] || mkdir -p /run/sshd
  [[ $OSTYPE == linux* ]] || return 0
  need /usr/sbin/slurmctld slurmctld
  need /usr/sbin/slurmd slurmd
  need sbatch slurm-client
  need /usr/sbin/slurmdbd slurmdbd
  need /usr/sbin/mariadbd mariadb-server-core
}

need_actionlint() {
  PATH=$PATH:$PWD/target/actionlint/bin
  if have actionlint; then
    return
  elif have micromamba; then
    micromamba create --quiet --yes --prefix "$PWD/target/actionlint" --channel conda-forge actionlint
  else
    need actionlint
  fi
}

# The names of the bg_* commands.
aliases() { basename -s .rs src/bin/bg_*.rs; }

# Runs cargo with the flags of a release. On Linux the binary is static and at a fixed address, so that
# it runs on any distribution and starts sooner. Some distributions lack the static C library.
cargo_release() {
  local target flags=
  target=$(rustc --print host-tuple)
  if [[ $target == *linux* && $(cc -print-file-name=libc.a) == /* ]]; then
    flags="-C target-feature=+crt-static -C relocation-model=static"
  fi
  # With --target, the flags leave build scripts and macros alone.
  RUSTFLAGS=$flags cargo "$@" --locked --target "$target"
}

# Builds the binary as it is released, and prints its path.
build_release() {
  cargo_release build --release --bin pi-bg || return
  realpath "${CARGO_TARGET_DIR:-target}/$(rustc --print host-tuple)/release/pi-bg"
}

# install_to ROOT: installs the commands in ROOT/bin.
install_to() {
  cargo_release install --path . --root "$1"
  # cargo can install only programs, each of which would have to start pi-bg in turn.
  for command in $(aliases); do ln -sf pi-bg "$1/bin/$command"; done
}

# Makes a release, unpacks its tarball, and has the tests use that binary.
unpack_release() {
  scripts/release >/dev/null
  rm -rf target/unpacked
  mkdir target/unpacked
  tar -xzf target/dist/*.tar.gz --strip-components=1 -C target/unpacked
  export PI_BG_UNDER_TEST=$PWD/target/unpacked/bin/pi-bg
}

have cargo || die "cargo is missing" "install Rust from https://rustup.rs"
