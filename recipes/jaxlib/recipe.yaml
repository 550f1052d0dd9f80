# jaxlib from JAX's repository, with the CUDA plugin and pjrt for a linux-64 target that has a GPU.
# lockgen supplies version and cuda, which is "12" or "none". This recipe has been rendered, but never compiled.
schema_version: 1

package:
  name: jaxlib
  version: ${{ version }}

source:
  git: https://github.com/jax-ml/jax.git
  tag: jax-v${{ version }}

build:
  skip:
    - build_platform != target_platform
  script:
    env:
      JAX_SCRIPT: ${{ "flags" if match(version, "<0.4.36") else "subcommands" }}
      JAX_OWN_CLANG: ${{ "yes" if match(version, ">=0.7.1") else "no" }}
      JAX_CUDA: ${{ cuda }}
      JAX_OLDEST_SYSTEM: ${{ c_stdlib_version }}
    content:
      # Under Rosetta, Bazel would otherwise be taken for an Intel one and compile with AVX.
      - if: target_platform == "osx-arm64"
        then: arch -arm64 /bin/bash "$RECIPE_DIR/build-wheels.sh"
        else: bash "$RECIPE_DIR/build-wheels.sh"
      - ${{ PYTHON }} -m pip install --no-deps dist/*.whl

requirements:
  build:
    - git
    # For xxd, with which XLA embeds files.
    - vim
    - if: match(version, "<0.5.3")
      then: bazel 6.5.*
    - if: match(version, ">=0.5.3,<0.8.1")
      then: bazel 7.4.*
    - if: match(version, ">=0.8.1")
      then: bazel 7.7.*
    # JAX is built with Clang 18, which takes its C++ library from GCC. On a Mac, Bazel uses Apple's Clang.
    - if: linux
      then:
        - clang 18.*
        - clangxx 18.*
        - gxx_${{ target_platform }} 13.*
        - ${{ stdlib('c') }}
  host:
    - python
    - pip
  # lockgen adds the requirements of the published wheels.
  run:
    - python

tests:
  - python:
      imports: [jaxlib.xla_client]
      pip_check: false

about:
  summary: The compiled part of JAX
  license: Apache-2.0
  license_file: LICENSE

extra:
  lockgen:
    # From 0.4.33 on Bazel fetches CUDA itself. Later releases may need a newer Bazel than those above.
    versions: ">=0.4.33,<0.11"
    opt-in: true
    notice: the build takes hours, and needs the network and tens of gigabytes of disk; a Mac needs the whole of Xcode
    gigabytes-per-job: 4
    checkouts: [xla]
    cuda:
      linux-64:
        12: [jax-cuda12-plugin, jax-cuda12-pjrt]
