#!/bin/bash
# Runs JAX's own build script, which leaves its wheels in dist/.
set -euo pipefail

wanted=$(head -n 1 .bazelversion)
found=$(bazel --version)
found=${found#bazel }
if [ "${found%%.*}" != "${wanted%%.*}" ]; then
    echo "error: this JAX needs Bazel $wanted, but the recipe asks for $found; copy the recipe and change that" >&2
    exit 1
fi

# Otherwise the wheels get a .dev version, which does not satisfy jax.
export JAX_RELEASE=1 JAXLIB_RELEASE=1
# These are for the conda compilers' own command lines, and would leak into Bazel's toolchain.
unset CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS

options=(
    "--python_version=$PY_VER"
    "--bazel_path=$(command -v bazel)"
    "--output_path=$PWD/dist"
    "--bazel_startup_options=--output_user_root=$BUILD_DIR/bazel"
    # Bazel's server leaves the build's process group, so it must end by itself.
    "--bazel_startup_options=--max_idle_secs=30"
    # Bazel ignores MAX_JOBS. lockgen sets CPU_COUNT from the memory that is free.
    "--bazel_options=--jobs=$CPU_COUNT"
    "--bazel_options=--action_env=JAX_RELEASE=1"
    "--bazel_options=--repo_env=ML_WHEEL_TYPE=release"
)
case "${target_platform:?}" in
    linux-*) if [ "$JAX_OWN_CLANG" = no ]; then options+=("--clang_path=$BUILD_PREFIX/bin/clang"); fi ;;
    osx-*) options+=("--clang_path=/usr/bin/clang" "--bazel_options=--macos_minimum_os=$JAX_OLDEST_SYSTEM") ;;
esac

xla="$PWD/lockgen-checkouts/xla"
if [ -d "$xla" ]; then
    # Bazel would otherwise read the checkout as a part of JAX's own workspace.
    echo lockgen-checkouts >> .bazelignore
fi

if [ "$JAX_SCRIPT" = flags ]; then
    options+=(--use_clang)
    if [ "$JAX_CUDA" != none ]; then
        options+=(--enable_cuda --build_gpu_plugin "--gpu_plugin_cuda_version=$JAX_CUDA")
    fi
    if [ -d "$xla" ]; then options+=("--bazel_options=--override_repository=xla=$xla"); fi
else
    options=(build "${options[@]}")
    if [ "$JAX_CUDA" != none ]; then
        options+=("--wheels=jaxlib,jax-cuda-plugin,jax-cuda-pjrt" "--cuda_major_version=$JAX_CUDA")
    else
        options+=(--wheels=jaxlib)
    fi
    if [ -d "$xla" ]; then options+=("--local_xla_path=$xla"); fi
fi

"$PYTHON" build/build.py "${options[@]}"
