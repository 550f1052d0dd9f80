"""Follows docs/tutorial.md step by step, as its reader would."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = [pytest.mark.registry, pytest.mark.slow]

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
# A fenced block, with the paragraph that introduces it.
BLOCK = re.compile(r"((?:^[^\n]+\n)+)\n```(\w+)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)
# The output lines that must appear as shown. The others have versions and counts that change as packages are released.
STABLE_LINES = ("AttributeError:", "held:", "  passed with", "lifted:", "w = ")


def run_commands(folder, transcript):
    """Run each command of a transcript, and compare what it does with what the page shows below it."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        done = subprocess.run(
            command, shell=True, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True
        )
        output = done.stderr + done.stdout
        print(f"$ {command}\n{output}")
        should_fail = any(line.startswith("AttributeError:") for line in shown)
        assert bool(done.returncode) == should_fail, command
        for line in shown:
            if line.startswith(STABLE_LINES):
                assert line in output.splitlines(), command


def apply_diff(file, diff):
    removed, added = (line[1:] for line in diff.splitlines())
    assert removed in file.read_text()
    file.write_text(file.read_text().replace(removed, added))


def test_the_tutorial_works_as_written(folder):
    for introduction, language, text in BLOCK.findall(PAGE.read_text()):
        if language == "console":
            run_commands(folder, text)
            continue
        file = folder / re.findall(r"`([\w.]+\.(?:py|toml))`", introduction)[-1]
        if language == "diff":
            apply_diff(file, text)
        elif file.name.endswith(".rules.toml"):
            (shown,), (learnt,) = tomllib.loads(text)["rule"], tomllib.loads(file.read_text())["rule"]
            assert shown.keys() == learnt.keys() and shown["constrain"] == learnt["constrain"]
        else:
            with file.open("a") as stream:
                stream.write(text)
    assert "[[rule]]" not in (folder / "environment.rules.toml").read_text()
