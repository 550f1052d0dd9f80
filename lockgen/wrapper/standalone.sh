#!/bin/sh
# A standalone pack, written by lockgen.
#
# This script is followed by a tar file that holds lockgen and a Python for it, and then by an ordinary pack.
size=@SIZE@
tar_start_kb=@TAR_START@
tar_size_kb=@TAR_SIZE@

usage="usage: sh $0 --prefix FOLDER [other options of lockgen install]

Creates the environment in FOLDER, with no network and no Python. To use it, run: . FOLDER/activate.sh"

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit "$3"
}

prefix='' previous=''
for argument; do
    case $previous in --prefix | -p) prefix=$argument ;; esac
    case $argument in
    --prefix=*) prefix=${argument#*=} ;;
    --help | -h) printf '%s\n' "$usage" && exit ;;
    esac
    previous=$argument
done
[ -n "$prefix" ] || { printf '%s\n' "$usage" >&2 && exit 2; }
for tool in dd tar uname wc; do
    command -v $tool >/dev/null 2>&1 || fail "this machine has no $tool, which is needed to unpack $0" "install $tool" 3
done
case $0 in /*) pack=$0 ;; *) pack=./$0 ;; esac
[ -f "$pack" ] || fail 'a standalone pack cannot be read from a pipe' 'save it, and run: sh FILE --prefix FOLDER' 2
[ "$(wc -c <"$pack")" -eq "$size" ] || fail "$0 is cut short or changed: it should have $size bytes" 'copy it again' 2

# Beside the prefix there is room for the packages, and their files can be linked instead of copied.
[ ! -d "$prefix" ] || prefix=$(CDPATH='' cd -P -- "$prefix" && pwd)
beside=$(dirname -- "$prefix")
while [ ! -d "$beside" ]; do beside=$(dirname -- "$beside"); done
for folder in "${LOCKGEN_CACHE_DIR:-$beside}" "$beside" "${TMPDIR:-/tmp}"; do
    case $folder in /*) ;; *) folder=$PWD/$folder ;; esac
    # The name has the machine and the process, so that a later run can tell what a killed one has left.
    ours=$folder/.lockgen-unpacking.$(uname -n)
    for old in "$ours".*.??????; do
        process=${old%.*}
        [ ! -d "$old" ] || kill -0 "${process##*.}" 2>/dev/null || rm -rf "$old" 2>/dev/null
    done
    find "$folder"/.lockgen-unpacking.* -prune -mtime +0 -exec rm -rf {} + 2>/dev/null
    work=$(mktemp -d "$ours.$$.XXXXXX" 2>/dev/null) && break
done || fail "no temporary folder can be made in $beside" 'set TMPDIR to a writable folder' 3
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM

dd if="$pack" bs=1024 skip="$tar_start_kb" count="$tar_size_kb" 2>/dev/null | (cd "$work" && tar -xof -) ||
    fail "$0 cannot be unpacked in $work" 'make room there, set LOCKGEN_CACHE_DIR to another folder, or copy it again' 3
LOCKGEN_CACHE_DIR=$work TMPDIR=$work LOCKGENW_COMMAND='' sh "$work/lockgenw" install "$pack" --compile --offline "$@"
exit
