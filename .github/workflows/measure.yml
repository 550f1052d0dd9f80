# Measures the packages of the shipped table that have had a release, or whose jax has, and proposes the result.
name: measure

on:
  schedule:
    - cron: "41 3 * * 6"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # This job runs strangers' code, so it has no right to write. Only its data reaches the next.
  measure:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Make room for many releases of jaxlib
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Measure
        # Each package's file is written when it is done, so what does not fit in the time waits for the next run.
        run: |
          python3 bootstrap.py --version
          timeout 330m .venv/bin/python -m tools.measure || test $? = 124
      - uses: actions/upload-artifact@v6
        with:
          name: table
          path: lockgen/spec/rules/measured/*.toml

  propose:
    needs: measure
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          name: table
          path: lockgen/spec/rules/measured
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add lockgen/spec/rules/measured/*.toml
          git diff --cached --quiet && exit
          git switch --create "measured-$GITHUB_RUN_ID"
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit --message "Measure new releases"
          git push origin HEAD
          gh pr create --fill --body "Review each new refusal: it may come from a smoke program that needs updating."
