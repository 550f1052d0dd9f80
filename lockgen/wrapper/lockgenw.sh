#!/bin/sh
# Written by lockgen wrapper. Commit this file and lockgen-wrapper/, and do not edit them.
#
# This script runs lockgen with the arguments that it is given:
#     ./lockgenw run python train.py
# The first run installs lockgen and a Python for it in your cache folder, and changes nothing else.
# It checks the two files in lockgen-wrapper/ against the hashes below, and each download against the lock there.

# This runs in a subshell, which keeps its variables out of the environment of the program that lockgen runs.
find_python() {
    platforms='@PLATFORMS@'
    lock=@LOCK@
    lock_sha256=@LOCK_SHA256@
    wheel=@WHEEL@
    wheel_sha256=@WHEEL_SHA256@
    version=@VERSION@
    written_by='@COMMAND@'

    choose_platform
    choose_cache
    require_tool find
    require_tool wc
    # A finished setup leaves the name of its folder and its number of files in this file.
    pointer=$cache/$version-$platform
    folder=
    is_set_up || set_up </dev/null >&2
    printf '%s\n' "$python"
}

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit "${3:-3}"
}

fail_to_write() {
    fail "$1 in $cache" 'lockgen needs a writable folder with 1 GB free; set LOCKGEN_CACHE_DIR to use another'
}

has_tool() {
    command -v "$1" >/dev/null 2>&1
}

require_tool() {
    has_tool "$1" || fail "this machine has no $1, which is needed to set up lockgen" "install $1"
}

choose_platform() {
    require_tool uname
    machine=$(uname -sm)
    case $machine in
    'Linux x86_64') platform=linux-64 ;;
    'Linux aarch64' | 'Linux arm64') platform=linux-aarch64 ;;
    'Darwin arm64') platform=osx-arm64 ;;
    'Darwin x86_64')
        # Under Rosetta, uname reports the emulated processor.
        platform=osx-64
        [ "$(PATH=$PATH:/usr/sbin sysctl -n hw.optional.arm64 2>/dev/null)" != 1 ] || platform=osx-arm64
        ;;
    *) fail "lockgen does not run on $machine" 'use Linux or macOS, on x86-64 or Arm' 1 ;;
    esac
    case " $platforms " in
    *" $platform "*) ;;
    *) fail "this machine is $platform, but this script was written for: $platforms" \
        "on one of those, lock a target for $platform and run \`$written_by\` again" 1 ;;
    esac
}

choose_cache() {
    case $platform in
    osx-*) cache=${HOME:+$HOME/Library/Caches} ;;
    *) cache=${HOME:+$HOME/.cache} ;;
    esac
    cache=${XDG_CACHE_HOME:-$cache}
    cache=${LOCKGEN_CACHE_DIR:-${cache:+$cache/lockgen}}
    case $cache in
    '') fail 'HOME is not set, so there is no cache folder' 'set LOCKGEN_CACHE_DIR to a writable folder' ;;
    /*) cache=$cache/wrapper ;;
    \~/*) cache=${HOME-}/${cache#??}/wrapper ;;
    *) cache=$PWD/$cache/wrapper ;;
    esac
}

is_set_up() {
    [ -f "$pointer" ] && read -r folder count <"$pointer" && python=$cache/$folder/env/bin/python &&
        [ -x "$python" ] && [ "$(count_files "$cache/$folder/env")" -ge "$count" ]
}

# Clusters purge the files in scratch folders that have not been read for some weeks.
count_files() {
    find "$1/lib" -name __pycache__ -prune -o -print 2>/dev/null | wc -l
}

# Each run works in a folder of its own, so a kill or a second run at the same time does no harm.
set_up() {
    require_tool tar
    has_tool shasum || require_tool sha256sum
    find_committed_files
    printf 'setting up lockgen for %s in %s\n' "$platform" "$cache"
    { mkdir -p "$cache" && work=$(mktemp -d "$pointer.XXXXXX"); } || fail_to_write 'no folder can be made'
    trap 'cd / && rm -rf "$work"' EXIT
    trap 'exit 130' HUP INT TERM
    # A folder that still has its downloads after a day belongs to a run that was killed.
    find "$cache"/*/downloads -prune -mtime +0 2>/dev/null | while read -r old; do rm -rf "${old%/*}"; done
    netrc=${NETRC:-${HOME-}/.netrc}
    case $netrc in /*) ;; *) netrc=$PWD/$netrc ;; esac
    { mkdir "$work/downloads" && cd "$work/downloads" && cp "$committed/$wheel" . && locked_files >files.txt; } ||
        fail_to_write 'no file can be written'

    copy_netrc "$netrc"
    grep '/micromamba-[^/]*$' files.txt >first.txt
    fetch_all first.txt
    tar -xjf micromamba-*.tar.bz2 bin/micromamba || {
        require_tool bzip2
        fail_to_write 'micromamba cannot be unpacked'
    }
    isolated bin/micromamba --version >/dev/null || fail 'micromamba does not run on this machine' \
        "Linux needs glibc, and the file system of $cache must allow programs; LOCKGEN_CACHE_DIR moves that folder"
    fetch_all files.txt
    rm -f netrc

    echo @EXPLICIT >explicit.txt
    while read -r sha256 url; do
        case ${url##*/} in micromamba-* | *.whl) ;; *) echo "./${url##*/}#$sha256" ;; esac
    done <files.txt >>explicit.txt
    # conda writes the folder into Python strings, which a quote would end. Python finds its files without that.
    case $work in
    *[\'\"\\]*) set -- --relocate-prefix /nonexistent/lockgen ;;
    esac
    isolated bin/micromamba create --quiet --yes --offline --no-rc --no-pyc --file explicit.txt "$@" \
        --root-prefix "$PWD/root" --prefix "$work/env" || fail_to_write 'Python cannot be installed'
    isolated "$work/env/bin/python" -I -m pip install --quiet --no-index --no-deps --no-compile ./*.whl ||
        fail_to_write 'lockgen cannot be installed'

    # Another run may have finished first, and may be using its own folder by now.
    is_set_up && return
    # What a purge has left of an earlier setup will be deleted with the remains of killed runs.
    [ -z "$folder" ] || mkdir "$cache/$folder/downloads" 2>/dev/null
    { cd .. && rm -rf downloads && chmod go+rx . && echo "${work##*/} $(count_files env)" >name; } ||
        fail_to_write 'no file can be written'
    trap - EXIT
    { mv -f name "$pointer" && is_set_up; } || fail_to_write 'no file can be written'
}

find_committed_files() {
    script=$0
    while [ -L "$script" ]; do
        link=$(readlink "$script")
        case $link in
        /*) script=$link ;;
        *) script=$(dirname -- "$script")/$link ;;
        esac
    done
    committed=$(CDPATH='' cd -P -- "$(dirname -- "$script")" && pwd)/lockgen-wrapper
    require_unchanged "$lock" "$lock_sha256"
    require_unchanged "$wheel" "$wheel_sha256"
}

require_unchanged() {
    has_hash "$committed/$1" "$2" || fail "$committed/$1 is missing or has the wrong SHA-256" \
        "restore it from where you got it, or run \`$written_by\` again" 1
}

has_hash() {
    [ -f "$1" ] || return 1
    if has_tool sha256sum; then digest=$(sha256sum <"$1"); else digest=$(shasum -a 256 <"$1"); fi
    [ "${digest%% *}" = "$2" ]
}

# Prints the hash and the URL of each file that the lock has for this platform.
locked_files() {
    tr -d "'" <"$committed/$lock" | while IFS= read -r line; do
        case $line in
        '  platform: '*) locked_for=${line##* } ;;
        '  url: '*) url=${line##* } ;;
        '    sha256: '*) [ "$locked_for" != "$platform" ] || printf '%s %s\n' "${line##* }" "$url" || exit ;;
        esac
    done
}

# Puts every file of a list into the current folder, and checks it.
fetch_all() {
    while read -r sha256 url; do
        name=${url##*/}
        # A standalone pack brings every file along.
        if [ -f "$committed/$name" ]; then
            require_unchanged "$name" "$sha256"
            ln -sf "$committed/$name" . || fail_to_write 'no file can be written'
        fi
        [ -f "$name" ] || printf 'url = %s\noutput = %s\n' "$(through_mirror "$url")" "$name"
    done <"$1" >wanted.txt
    # Whatever this fails to fetch, as with a curl too old for --parallel, the loop below fetches or reports.
    [ ! -s wanted.txt ] || download --parallel --parallel-max 8 --config wanted.txt 2>/dev/null
    while read -r sha256 url; do
        name=${url##*/}
        has_hash "$name" "$sha256" && continue
        require_tool curl
        download_one "$(through_mirror "$url")" --show-error --retry 2 --output "$name"
        case $? in
        0) has_hash "$name" "$sha256" || fail "$url does not have the locked SHA-256 $sha256" \
            'a proxy or a mirror may be serving another file' ;;
        23) fail_to_write "$name cannot be saved" ;;
        *) fail "$url cannot be fetched" 'check the network, https_proxy and LOCKGEN_MIRRORS, and run this again' ;;
        esac
    done <"$1"
}

download() {
    curl --fail --silent --location --globoff --netrc-optional --netrc-file netrc --connect-timeout 30 \
        --speed-time 60 "$@"
}

# curl would send the password of netrc's `default` entry to every host, so it gets a copy without that entry.
copy_netrc() (
    umask 077
    : >netrc
    [ -r "$1" ] || return 0
    set -f
    IFS=$IFS$(printf '\r')
    is_default=''
    while read -r line || [ -n "$line" ]; do
        case $line in '#'*) continue ;; esac
        for word in $line; do
            case $word in
            default) is_default=yes ;;
            machine) is_default='' ;;
            esac
            [ -n "$is_default" ] || printf '%s ' "$word"
        done
        echo
    done <"$1" >netrc
)

download_one() {
    address=$1
    shift
    case $address in
    # Other users can see a program's arguments, so a URL with a password goes to curl's input instead.
    *@*) printf 'url = %s\n' "$address" | download "$@" --config - ;;
    *) download "$@" "$address" ;;
    esac
}

# LOCKGEN_MIRRORS holds pairs of PUBLIC=MIRROR. The longest PUBLIC that begins the URL is replaced.
through_mirror() (
    set -f
    address=$1 longest=
    for pair in ${LOCKGEN_MIRRORS-}; do
        public=${pair%%=*} mirror=${pair#*=}
        public=${public%/}/
        case $1 in
        "$public"*) [ ${#public} -le ${#longest} ] || longest=$public address=${mirror%/}/${1#"$public"} ;;
        esac
    done
    printf '%s\n' "$address"
)

# Runs a program so that it neither sees nor changes the user's own conda and pip.
isolated() {
    env -i PATH="$PATH:/usr/bin" HOME="$PWD" TMPDIR="$PWD" PIP_CONFIG_FILE=/dev/null PIP_ROOT_USER_ACTION=ignore "$@"
}

lockgenw_python=$(find_python) || exit
exec "$lockgenw_python" -I -X "lockgen_command=${LOCKGENW_COMMAND-$0}" -m lockgen "$@"
