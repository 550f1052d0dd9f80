# Sourced before a recipe's script, after the compilers' own activation. rattler-build sets CPU_COUNT.
export MAKEFLAGS="-j$CPU_COUNT" MAX_JOBS="$CPU_COUNT" CARGO_BUILD_JOBS="$CPU_COUNT"
export CMAKE_BUILD_PARALLEL_LEVEL="$CPU_COUNT" NPY_NUM_BUILD_JOBS="$CPU_COUNT"

# The locked wheels that the build is made against, such as NumPy.
if [ -d "$RECIPE_DIR/../wheels" ]; then
    PYTHONPATH=$(cd "$RECIPE_DIR/../wheels" && pwd)
    export PYTHONPATH
fi

# In a cross-build the build platform's Python stands in for the host's, with the host's compiler settings.
if [ "$build_platform" != "$host_platform" ] && [ -d "$PREFIX/include/python$PY_VER" ]; then
    cross="$BUILD_PREFIX/lockgen-cross"
    mkdir -p "$cross/bin"
    cp "$PREFIX/lib/python$PY_VER"/_sysconfigdata*.py "$cross"
    for data in "$cross"/_sysconfigdata_*.py "$cross"/_sysconfigdata_*conda_linux*.py; do
        if [ -f "$data" ]; then _PYTHON_SYSCONFIGDATA_NAME=$(basename "$data" .py); fi
    done
    for name in python python3 "python$PY_VER"; do
        ln -sf "$BUILD_PREFIX/bin/python$PY_VER" "$PREFIX/bin/$name"
        # Started by the host's path, pip writes that path into the scripts that it installs.
        printf '#!/bin/sh\nexec "%s" "$@"\n' "$PREFIX/bin/python" > "$cross/bin/$name"
        chmod +x "$cross/bin/$name"
    done
    export _PYTHON_SYSCONFIGDATA_NAME _PYTHON_HOST_PLATFORM="$host_platform"
    export PATH="$cross/bin:$PATH" PYTHONPATH="$cross" PIP_PREFIX="$PREFIX"
    export CFLAGS="-I$PREFIX/include/python$PY_VER ${CFLAGS:-}" CXXFLAGS="-I$PREFIX/include/python$PY_VER ${CXXFLAGS:-}"
    export PYO3_CROSS_LIB_DIR="$PREFIX/lib" PYO3_CROSS_PYTHON_VERSION="$PY_VER"
fi
