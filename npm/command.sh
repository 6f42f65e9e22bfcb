#!/bin/sh
# Each of the package's commands. A script for Node would take longer to start than a job does.
own=$(readlink -f "$0")
package=${own%/bin/*}
case ${own##*/} in bg_*) set -- "${own##*/bg_}" "$@" ;; esac

# npm installs only this platform's package: below ours, or beside it.
for modules in "$package/node_modules" "$package/.."; do
  for platform in linux-x64 linux-arm64 darwin-x64 darwin-arm64; do
    binary=$modules/pi-bg-$platform/pi-bg
    if [ -x "$binary" ]; then exec "$binary" "$@"; fi
  done
done
echo "error: the package with pi-bg's binary for $(uname -sm) is missing" >&2
echo "hint: install pi-bg with its optional dependencies, on Linux or macOS" >&2
exit 1
