# shellcheck shell=bash
# What the guests' scripts share. `source guest-lib.sh NAME` makes $guest, which will hold:
#
#   kernels/   one image for each kernel to test
#   root/      the guest's files
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
shopt -s inherit_errexit
export LC_ALL=C

readonly guest=$PWD/build/guest/$1
readonly apt=$guest/apt
# It has Linux 5.10, the oldest that Saccade supports, and QEMU 5.2.
readonly old_suite=bullseye
mkdir -p "$guest"

need() {
	command -v "$1" >/dev/null || die "$1 is missing; install $2"
}

# Shows a command's output only if it fails.
quietly() {
	"$@" >"$guest/last.log" 2>&1 || {
		cat "$guest/last.log" >&2
		die "failed: $*"
	}
}

# once STEP ARGUMENTS: runs a slow step, unless it last ran with the same code and arguments.
once() {
	local file=$guest/$1.stamp stamp

	stamp=$(cat /etc/debian_version && declare -f "$1" && echo "$guest" "$@")
	[[ -f $file && $(<"$file") == "$stamp" ]] && return
	rm -f "$file"
	"$@"
	echo "$stamp" >"$file"
}

# start_apt ARCHITECTURE: a private state in which nothing is installed.
start_apt() {
	mkdir -p "$apt/lists/partial" "$apt/archives/partial"
	: >"$apt/status"
	# The host's hooks would refresh the host's own caches.
	cat >"$apt/apt.conf" <<-END
		#clear APT::Architectures;
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
		APT::Architecture "$1";
		APT::Architectures { "$1"; "$(dpkg --print-architecture)"; };
		APT::Install-Recommends "false";
		Acquire::Languages "none";
		Acquire::Retries "3";
		Dir::State "$apt";
		Dir::State::status "$apt/status";
		Dir::Cache "$apt";
		Dir::Cache::archives "archives";
		Dir::Cache::pkgcache "pkgcache.bin";
	END
	quietly private apt-get update
}

note_mirrors() {
	# shellcheck disable=SC2016 # apt expands it
	private apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' >"$guest/mirrors"
}

# After start_apt and note_mirrors.
switch_to_old_suite() {
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
		"$(head -n 1 "$guest/mirrors") $old_suite main" >"$apt/old.list"
	cat >>"$apt/apt.conf" <<-END
		Dir::Etc::SourceList "$apt/old.list";
		Dir::Etc::SourceParts "/dev/null";
	END
	quietly private apt-get update
}

private() {
	"$1" -c "$apt/apt.conf" "${@:2}"
}

# dependencies PACKAGE PATTERN
dependencies() {
	private apt-cache depends "$1" | sed -n "s/^ *Depends: \($2.*\)$/\1/p"
}

# contents PACKAGE: writes its files as a tar archive.
contents() {
	(cd "$apt/archives" && quietly private apt-get download "$1")
	dpkg-deb --fsys-tarfile "$apt/archives/${1%:*}"_*.deb
	rm "$apt/archives/${1%:*}"_*.deb
}

# The release of the cloud kernel that the apt sources install by default.
own_kernel() {
	local package

	package=$(dependencies "linux-image-cloud-$1" 'linux-image-[0-9]')
	[[ $package ]] || die "the apt sources offer no linux-image-cloud-$1; they must be Debian's"
	echo "${package#linux-image-}"
}

unpack_kernel() {
	mkdir -p "$guest/kernels"
	contents "linux-image-$1" | tar -xO --wildcards './boot/vmlinuz-*' >"$guest/vmlinuz"
	mv "$guest/vmlinuz" "$guest/kernels/$1"
}

# copy_libraries PROGRAM FROM TO
copy_libraries() {
	local names name

	names=$(readelf -d "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]$/\1/p')
	for name in $names; do
		[[ -e $3/$name ]] && continue
		cp -L "$2/$name" "$3/"
		copy_libraries "$3/$name" "$2" "$3"
	done
}

say_ready() {
	say "ready, with Linux $(cd "$guest/kernels" && echo *)"
}
