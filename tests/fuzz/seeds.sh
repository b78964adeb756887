#!/usr/bin/env bash
# Fills a folder with small files, for each fuzzer, that between them reach every parser.
set -euo pipefail
here=$(dirname "$0")
out=$1/image

rm -rf "$1"
mkdir -p "$out" "$1/perf_map"
for ((i = 0; i < 300; i++)); do
	printf '%x %x f%d\n' $((i * 37 % 1000)) $((i % 50)) $i
done >"$1/perf_map/overlapping"
printf '0x10 0x20 int A.f()\r\n' >"$1/perf_map/short"
gcc -shared -fPIC -Wl,-z,noseparate-code,-z,max-page-size=4096 "$here/seed.c" -o "$out/whole"
aarch64-linux-gnu-gcc -shared -fPIC -Wl,-z,max-page-size=4096,--no-eh-frame-hdr "$here/seed.c" \
	-o "$out/arm64"
strip "$out/whole" -o "$out/stripped"
objcopy --only-keep-debug "$out/whole" "$out/debug"
# Without a checksum, so that a mutation inside can get past the decoder.
xz --check=none "$out/debug"
objcopy --add-section ".gnu_debugdata=$out/debug.xz" "$out/stripped" "$out/mini"
rm "$out/debug.xz"
