#!/usr/bin/env bash
# Fills a folder with small ELF files that between them reach every parser.
set -euo pipefail
here=$(dirname "$0")
out=$1

rm -rf "$out"
mkdir -p "$out"
gcc -shared -fPIC -Wl,-z,noseparate-code,-z,max-page-size=4096 "$here/seed.c" -o "$out/whole"
strip "$out/whole" -o "$out/stripped"
objcopy --only-keep-debug "$out/whole" "$out/debug"
# Without a checksum, so that a mutation inside can get past the decoder.
xz --check=none "$out/debug"
objcopy --add-section ".gnu_debugdata=$out/debug.xz" "$out/stripped" "$out/mini"
rm "$out/debug.xz"
