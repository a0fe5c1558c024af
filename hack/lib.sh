# shellcheck shell=bash
# Shared by the scripts that install programs into the user's cache.

# The same directory as Go's os.UserCacheDir, where package clustertest looks.
case $(uname -s) in
Darwin) cache=$HOME/Library/Caches/reconcilekit ;;
*) cache=${XDG_CACHE_HOME:-$HOME/.cache}/reconcilekit ;;
esac

work=
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP

say() { echo "$*" >&2; }
die() { say "$*"; exit 1; }

# stage makes $work, an empty directory on the cache's file system.
stage() {
	rm -rf "$work"
	mkdir -p "$cache"
	work=$(mktemp -d "$cache/partial.XXXXXX")
}

# publish DIR moves $work/bin to DIR in one rename, so that an interrupted
# install leaves nothing that looks finished.
publish() {
	mkdir -p "$(dirname "$1")"
	[[ ! -e $1 ]] || mv "$1" "$work/old"
	mv "$work/bin" "$1"
}

# conda_install DIR "PROGRAM..." PACKAGE... fills DIR with programs from
# conda-forge. It fails if there is no conda client or no such package.
conda_install() {
	local dir=$1 programs=$2 client program
	shift 2
	client=$(type -P micromamba || type -P mamba || type -P conda) || return 1
	say "Installing $* from conda-forge."
	stage || return 1
	if ! "$client" create --yes --quiet --prefix "$work/env" --override-channels --channel conda-forge "$@" >"$work/log" 2>&1; then
		tail -n 8 "$work/log" >&2
		say "conda-forge did not supply $*."
		return 1
	fi
	# These are Go programs, which need nothing else from the environment.
	mkdir "$work/bin" || return 1
	for program in $programs; do
		cp "$work/env/bin/$program" "$work/bin/" || return 1
	done
	publish "$dir"
}
