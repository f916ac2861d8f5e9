# shellcheck shell=bash
# Installing and building, for the scripts beside this file. Sourcing it moves to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

tools=${AGENTFS_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/agentfs-dev}

build_packages=(
	autoconf automake fuse3 gcc libc6-dev make pkg-config
	libcurl4-openssl-dev libdeflate-dev libevent-dev libexpat1-dev libfuse3-dev libglib2.0-dev libjansson-dev
	libsqlite3-dev libssl-dev libxxhash-dev libzstd-dev libarchive-dev libgit2-dev
)

say() {
	printf '\n== %s\n' "$*"
}

die() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
	exit 1
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

# install_packages DEBIAN_PACKAGE...
install_packages() {
	if ! command -v apt-get >/dev/null; then
		echo "There is no apt-get here. If a step fails, install this system's equivalents of: $*" >&2
		return
	fi
	local package missing=()
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "Installing ${missing[*]}"
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Puts the pinned Python tools first on PATH.
install_python_tools() {
	install_packages python3-venv
	# The system's Python, because tests go on importing from it after they have become another user.
	[[ -x $tools/venv/bin/pip ]] || /usr/bin/python3 -m venv "$tools/venv"
	"$tools/venv/bin/pip" install --quiet --disable-pip-version-check -r scripts/requirements.txt
	PATH=$tools/venv/bin:$PATH
}

# install_kubernetes PROGRAM... Last on PATH, since they come with their own openssl and the like.
install_kubernetes() {
	PATH=$PATH:$tools/kubernetes/bin
	hash "$@" 2>/dev/null && return
	command -v micromamba >/dev/null || die "put $* on PATH, or install micromamba to have them fetched"
	say "Installing Kubernetes, etcd, Helm and MinIO in $tools/kubernetes"
	micromamba create --quiet --yes --prefix "$tools/kubernetes" --override-channels --channel conda-forge \
		kubernetes-{client,node,server}=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0 minio-server=2025.01.20
}

# configure_in DIRECTORY [OPTION...]. From then on make configures again whenever that is needed.
configure_in() {
	local directory=$1 source
	shift
	[[ -x configure ]] || autoreconf --install
	[[ -e $directory/Makefile ]] && return
	mkdir -p "$directory"
	# Automake refuses a source path with a space in it, which a relative one avoids.
	source=$(realpath --relative-to="$directory" .)
	(cd "$directory" && "$source/configure" --quiet "$@")
}

# Configures the build that is linted and tested, and exports its path as AGENTFS_BUILD.
configure_test_build() {
	AGENTFS_BUILD=$(realpath -m "${AGENTFS_BUILD:-build/test}")
	export AGENTFS_BUILD
	install_packages "${build_packages[@]}" libcmocka-dev
	configure_in "$AGENTFS_BUILD" --enable-werror --enable-sanitizers CFLAGS='-O1 -g'
}
