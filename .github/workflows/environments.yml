# Solves the shipped environments once, then installs and verifies each lock on real hardware.
name: environments

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # New releases break environments without any commit here.
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  solve:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    outputs:
      environments: ${{ steps.list.outputs.environments }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Solve
        run: |
          for spec in environments/*.toml; do
            python3 bootstrap.py solve "$spec"
          done
      - name: List the environments
        id: list
        run: |
          names=$(basename -s .toml environments/*.toml | jq --raw-input . | jq --slurp --compact-output .)
          echo "environments=$names" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v6
        with:
          name: locks
          path: environments/*.conda-lock.yml
          if-no-files-found: error

  verify:
    needs: solve
    strategy:
      fail-fast: false
      matrix:
        environment: ${{ fromJSON(needs.solve.outputs.environments) }}
        # Apple Silicon, Linux on Arm, Linux on x86-64
        runner: [macos-15, ubuntu-24.04-arm, ubuntu-24.04]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      SPEC: environments/${{ matrix.environment }}.toml
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v7
        with:
          name: locks
          path: environments
      - name: Make room for the CUDA libraries
        if: matrix.runner == 'ubuntu-24.04'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Examine the runner
        run: python3 bootstrap.py doctor "$SPEC"
      - name: Install
        run: python3 bootstrap.py install "$SPEC"
      - name: Verify
        # These runners have no GPU.
        run: python3 bootstrap.py verify "$SPEC" --skip-gpu

  wrap:
    # Makes a project as a team would commit it, and a standalone pack for each platform.
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Lock, wrap and pack
        run: |
          mkdir project packs
          cp environments/h5py.toml project/env.toml
          python3 bootstrap.py solve project/env.toml
          python3 bootstrap.py wrapper project/env.toml
          for target in osx-arm64 linux-aarch64 linux-64; do
            python3 bootstrap.py pack project/env.toml --standalone --target "$target" --output "packs/$target.sh"
          done
          # An artifact does not keep the executable bit, but a tar file does.
          tar -cf packs/project.tar -C project .
      - uses: actions/upload-artifact@v6
        with:
          name: wrapped
          path: packs
          if-no-files-found: error

  one-command:
    # Nothing is checked out or set up. The home is empty, and the PATH has only the system's own tools.
    needs: wrap
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: macos-15, target: osx-arm64 }
          - { runner: ubuntu-24.04-arm, target: linux-aarch64 }
          - { runner: ubuntu-24.04, target: linux-64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    env:
      TARGET: ${{ matrix.target }}
      PROGRAM: import h5py; h5py.File("data.h5", "w")["x"] = [1]
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: wrapped
      - name: Make a bare machine
        run: |
          tar -xf project.tar
          mkdir "$RUNNER_TEMP/home" "$RUNNER_TEMP/bin"
          for tool in /bin/* /usr/bin/*; do
            case ${tool##*/} in
              python* | pip* | git* | conda*) ;;
              *) ln -sf "$tool" "$RUNNER_TEMP/bin/" ;;
            esac
          done
      - name: Run with one command
        run: env -i HOME="$RUNNER_TEMP/home" PATH="$RUNNER_TEMP/bin" ./lockgenw run python -c "$PROGRAM"
      - name: Run from the standalone pack
        run: |
          env -i PATH="$RUNNER_TEMP/bin" sh "$TARGET.sh" --prefix "$RUNNER_TEMP/env"
          . "$RUNNER_TEMP/env/activate.sh"
          python -c "$PROGRAM"

  recipe:
    # A build from a generated recipe, with Apple's SDK and conda-forge's compilers.
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Build and run
        run: |
          cat > "$RUNNER_TEMP/env.toml" <<'END'
          python = "3.11"
          [targets.osx-arm64]
          [dependencies]
          crcmod = { version = "==1.7", source = "recipe" }
          END
          python3 bootstrap.py solve "$RUNNER_TEMP/env.toml"
          python3 bootstrap.py run "$RUNNER_TEMP/env.toml" -- python -c "import crcmod._crcfunext"
