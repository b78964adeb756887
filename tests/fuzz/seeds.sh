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

le32() {
	printf '%b' "$(printf '\\x%02x' $(($1 & 255)) $(($1 >> 8 & 255)) 0 0)"
}

mkdir "$1/batch" "$1/query"
for run in 1 2; do
	sed "s/HOST/web-$run/; s/RUN/$run/" "$here/batch.txtpb" |
		protoc --encode saccade.Batch -I "$here/../../proto" batch.proto >"$1/content"
	zstd -qf "$1/content"
	{
		printf '\x5a\x2a\x4d\x18\x0c\0\0\0SACC'
		le32 1
		le32 "$(stat -c %s "$1/content.zst")"
		cat "$1/content.zst"
	} | tee -a "$1/recording" >"$1/envelope"
done
postmark="sent=1800000010000000000 waiting=2 dropped=$(printf 0123456789abcde2 | od -An -tx1 |
	tr -d ' \n'):0-1:spool_full"
cat <(echo "$postmark") "$1/content" >"$1/batch/protobuf"
cat <(echo) "$1/envelope" >"$1/batch/envelope"
i=0
for query in 'report&by=function,service&sort=ipc&limit=2&since=15m&until=now' \
	'report&by=leaf,module&step=1s&label=host=~web-(1|2)+&label=thread!=x&estimator=events' \
	'report&by=stack&weight=cycles&focus=parse&host=web-1' \
	'report&inclusive=true&function=main&service=api&since=2027-01-15T07:00:00+01:00' \
	'overhead&by=kind,cpu,host&step=1m&until=2030-01-01' 'labels&label=service!~[a-c].*' \
	'diff&before-label=host=web-1&after-label=host=web-2&per=share&threshold=5%' \
	'diff&before=2h..5s&after=5s..now&work-before=1k&work-after=2' 'timeline&by=host&step=1s' \
	'flame&metric=*&focus=main&limit=3' 'profile&by=host&weight=cycles&step=1s' \
	'fleet&since=1h30m'; do
	i=$((${i:-0} + 1))
	printf %s "$query" >"$1/query/$i"
done
