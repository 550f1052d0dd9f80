# shellcheck shell=sh disable=SC1090
# Written by lockgen. Source this file to use the environment in the current shell.
lockgen_script=@SCRIPT@
# An environment's files have its path in them. Only bash tells a script where it is, which also shows a copy.
# shellcheck disable=SC3028,SC3013
if [ ! -f "$lockgen_script" ] || [ ! "${BASH_SOURCE:-$lockgen_script}" -ef "$lockgen_script" ]; then
    echo "error: this environment was made in ${lockgen_script%/*}, and does not work anywhere else" >&2
    echo 'hint: run the pack again, with --prefix for the new place' >&2
    unset lockgen_script
    return 1
fi
@EXPORTS@
export PATH="$CONDA_PREFIX/bin${PATH:+:$PATH}"
# These would make the environment's Python load another Python's files.
unset PYTHONHOME VIRTUAL_ENV
export PYTHONNOUSERSITE=1

# The packages' own scripts are not written for `set -eu`, which job scripts often use.
lockgen_options=$-
set +eu +f
# zsh treats a pattern that matches nothing as an error.
if [ -n "$(ls "$CONDA_PREFIX/etc/conda/activate.d" 2>/dev/null)" ]; then
    for lockgen_script in "$CONDA_PREFIX"/etc/conda/activate.d/*; do
        case $lockgen_script in *.sh) . "$lockgen_script" ;; esac
    done
fi
case $lockgen_options in *e*) set -e ;; esac
case $lockgen_options in *u*) set -u ;; esac
case $lockgen_options in *f*) set -f ;; esac
unset lockgen_options lockgen_script
