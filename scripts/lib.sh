# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the tree.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() {
	echo "${0##*/}: $*" >&2
}

die() {
	say "$@"
	exit 1
}

usage_error() {
	say "$@"
	exit 2
}

need_sudo() {
	command -v sudo >/dev/null || die "this needs root; run it as root, or install sudo"
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		need_sudo
		sudo "$@"
	fi
}

is_ubuntu() {
	grep -qis '^ID\(_LIKE\)\?=.*ubuntu' /etc/os-release
}

# Ubuntu has bpftool and perf among its kernel's tools.
kernel_tool() {
	if is_ubuntu; then
		echo linux-tools-generic
	else
		echo "$1"
	fi
}

install_packages() {
	local package missing=()

	if ! command -v apt-get >/dev/null; then
		say "no apt here; going on as if these were installed: $*"
		return
	fi
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "installing ${missing[*]}"
	# One broken source should not stop what the others can provide.
	as_root apt-get -qq update >&2 || say "apt-get update failed; trying the lists at hand"
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
		install --no-install-recommends "${missing[@]}" >&2
}

install_build_packages() {
	install_packages gcc libc6-dev clang cmake ninja-build pkg-config "$(kernel_tool bpftool)" \
		protobuf-compiler protobuf-c-compiler libprotobuf-c-dev libbpf-dev libelf-dev libdw-dev \
		liblzma-dev libiberty-dev libglib2.0-dev libxxhash-dev libuv1-dev libcurl4-openssl-dev \
		libzstd-dev libyaml-dev libjansson-dev libpfm4-dev libsqlite3-dev libmicrohttpd-dev \
		libgnutls28-dev zlib1g-dev libsystemd-dev python3
	# Debian's would displace a Node.js from elsewhere.
	command -v node >/dev/null || install_packages nodejs
	command -v npm >/dev/null || install_packages npm
}

# unpack_programs PACKAGE PATH..; into build/tools. Installing it would also start its server.
unpack_programs() {
	local package=$1

	shift
	[[ -x build/tools/${1##*/} ]] || command -v "${1##*/}" >/dev/null && return
	command -v apt-get >/dev/null || return 0
	say "unpacking the package $package"
	mkdir -p build/tools
	(
		cd build/tools
		rm -f "$package"_*.deb
		if ! apt-get -qq download "$package"; then
			as_root apt-get -qq update
			apt-get -qq download "$package"
		fi
		dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --strip-components=3 "${@/#/./}"
		rm "$package"_*.deb
	) >&2
}

# build_in DIR [CMAKE FLAGS]
build_in() {
	local dir=$1

	shift
	cmake -S . -B "$dir" -G Ninja --log-level=WARNING "$@" >/dev/null
	cmake --build "$dir" >&2
}
