# shellcheck shell=bash
# Functions for scripts that install programs. Each installer prints the folder
# that holds the programs, and does nothing more once they are there.

cache=${SECRETKIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/secretkit}

fail() {
  echo "$*" >&2
  exit 1
}

# missing NAME reports a program that is neither there nor can be installed. With
# CI=true that is an error. Otherwise the caller goes on without it, and NAME is
# added to the file that MISSING_FILE names, if any.
missing() {
  local message="$1: not found; put it on PATH, or install micromamba (https://mamba.readthedocs.io)"
  [ "${CI:-}" != true ] || fail "$message"
  echo "$message" >&2
  echo "$1" >>"${MISSING_FILE:-/dev/null}"
}

# have PROGRAM... succeeds if all are on PATH.
have() {
  local program
  for program in "$@"; do
    command -v "$program" >/dev/null || return 1
  done
}

# conda NAME=VERSION... installs the packages together from conda-forge.
conda() {
  local prefix
  prefix=$cache/${1%%=*}-$(echo "$*" | cksum | cut -d' ' -f1)
  if [ ! -e "$prefix/.complete" ]; then
    have micromamba || return 1
    echo "==> installing $* into $prefix" >&2
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || return 1
    touch "$prefix/.complete"
  fi
  echo "$prefix/bin"
}

# go_tool PACKAGE VERSION builds a Go program.
go_tool() {
  local folder=$cache/${1##*/}-$2
  if [ ! -x "$folder/${1##*/}" ]; then
    echo "==> building ${1##*/} $2 into $folder" >&2
    GOBIN=$folder go install "$1@$2" >&2 || return 1
  fi
  echo "$folder"
}

# newest_flags FOLDER prints the flags with which go builds the library against the
# examples' dependencies, which are the newest. As in a user's build, their
# requirements win over the library's. Run it in the library's folder.
newest_flags() {
  local library
  library=$(go list -m) &&
    cp examples/go.mod "$1/newest.mod" &&
    sort -u go.sum examples/go.sum >"$1/newest.sum" &&
    go mod edit -module "$library" -droprequire "$library" -dropreplace "$library" "$1/newest.mod" &&
    go list -mod=mod -modfile="$1/newest.mod" -test ./... >/dev/null && # adds what only the library's tests need
    echo "-modfile=$1/newest.mod"
}

# collect_less_often trades memory for time in every Go program started after
# it: the compiler, the linker, the servers and the tests.
collect_less_often() {
  export GOGC=${GOGC:-300}
}
