#!/usr/bin/env bash
# run.sh FILE.ts [ARGUMENT..] runs a program of this folder, from this folder. First it installs the
# locked packages, once for all builds.
set -euo pipefail
cd "$(dirname "$0")"

if ! command -v npm >/dev/null || ! node -e 'process.exit(+(parseInt(process.versions.node) < 18))'; then
	echo "the dashboard is built with Node.js 18 or later and npm; put them on PATH" >&2
	exit 1
fi
{
	flock 9
	if ! cmp -s package-lock.json node_modules/.installed; then
		npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error >&2
		cp package-lock.json node_modules/.installed
	fi
} 9<package.json
program=$(node_modules/.bin/esbuild "$1" --bundle --platform=node --packages=external)
exec node - "${@:2}" <<<"$program"
