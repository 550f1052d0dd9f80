# Builds a spec's recipes on native runners, and gathers them into one conda channel: the artifact "channel".
# To use it in your own project, copy it there, and commit the wrapper that `lockgen wrapper` writes.
name: build-recipes

on:
  workflow_dispatch:
    inputs:
      spec:
        description: The spec whose recipes are built
        required: true
        type: string
  workflow_call:
    inputs:
      spec:
        required: true
        type: string

permissions:
  contents: read

env:
  LOCKGEN: ./lockgenw
  SPEC: ${{ inputs.spec }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
      pending: ${{ steps.plan.outputs.pending }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Solve, keeping a committed lock's versions
        run: $LOCKGEN solve "$SPEC"
      - name: List the pending builds
        id: plan
        run: |
          matrix=$($LOCKGEN build "$SPEC" --matrix)
          {
            echo "matrix=$matrix"
            echo "pending=$(jq '.include | length' <<< "$matrix")"
          } >> "$GITHUB_OUTPUT"
          tar -cf "$RUNNER_TEMP/locks.tar" -- "${SPEC%.*}".*conda-lock.yml
      - uses: actions/upload-artifact@v6
        with:
          name: recipe-locks
          path: ${{ runner.temp }}/locks.tar

  build:
    needs: plan
    if: needs.plan.outputs.pending != '0'
    name: ${{ matrix.packages }} for ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 360
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: recipe-locks
          path: ${{ runner.temp }}
      - name: Build
        env:
          LOCKGEN_CACHE_DIR: ${{ runner.temp }}/cache
        run: |
          tar -xf "$RUNNER_TEMP/locks.tar"
          $LOCKGEN build "$SPEC" --target "$TARGET" --channel "$RUNNER_TEMP/channel"
      - uses: actions/upload-artifact@v6
        with:
          name: packages-${{ matrix.target }}
          path: ${{ runner.temp }}/channel
      - uses: actions/upload-artifact@v6
        if: failure()
        with:
          name: logs-${{ matrix.target }}
          path: ${{ runner.temp }}/cache/logs

  channel:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: recipe-locks
          path: ${{ runner.temp }}
      - uses: actions/download-artifact@v7
        with:
          pattern: packages-*
          merge-multiple: true
          path: ${{ runner.temp }}/channel
      - name: Index the packages together
        # Nothing is built: the channel has every package already.
        run: |
          tar -xf "$RUNNER_TEMP/locks.tar"
          $LOCKGEN build "$SPEC" --channel "$RUNNER_TEMP/channel"
      - uses: actions/upload-artifact@v6
        with:
          name: channel
          path: ${{ runner.temp }}/channel
