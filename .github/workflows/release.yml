# Tests and builds a release on each platform, and keeps the files with the run. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Test everything
        if: runner.os == 'Linux'
        run: |
          # Ubuntu would keep the tests from making user namespaces.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          scripts/test
      - name: Test the lifecycle
        if: runner.os == 'macOS'
        run: scripts/test-portable
      - name: Build, and test what is packed
        run: scripts/test-release
      - uses: actions/upload-artifact@v5
        with:
          name: pi-bg-${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error
