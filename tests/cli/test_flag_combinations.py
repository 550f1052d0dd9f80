"""Every command, with flags drawn at random, on specs that fail: an exit code and a message, never a traceback."""

import argparse
import os
import random
import re

import pytest

from lockgen.cli.main import build_parser, commands_of

TARGETS = "\n[targets.linux-64]\n[targets.osx-arm64]\n[targets.gpu]\nplatform = 'linux-64'\ncuda = '12.4'"
FAILING = [
    "[dependencies]\nlib = '>=9'",
    "[dependencies]\nneedy = '*'",
    "[dependencies]\nlinux-only = '*'",
    "[conda-dependencies]\nabsent = '*'",
    "[groups.test.dependencies]\nlib = '<1'",
    "[dependencies]\nlib = 3",
]
NAMES = ["lib", "absent", "osx-arm64", "gpu", "test", "3.11", "env.toml", "env.conda-lock.yml", "requirements.txt", ""]


def words_for(action, chance):
    if action.nargs == 0:
        return action.option_strings[:1]
    if action.dest in ("spec", "specs", "source", "first") and chance.random() < 0.8:
        return [*action.option_strings[:1], "env.toml"]
    likely = ["linux-64", "osx-arm64", "gpu"] if action.dest == "target" else []
    return [*action.option_strings[:1], chance.choice(list(action.choices or [*NAMES, *likely * 5]))]


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOCKGEN_TEST_SEEDS", "12"))))
def test_no_traceback(world, seed, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CONDA_ENVS_DIRS", str(tmp_path / "envs"))
    chance = random.Random(seed)
    world.pypi("lib 1.0")
    world.pypi("needy 1.0", requires="absent")
    world.pypi("linux-only 1.0", on="linux-64")
    if seed // len(FAILING) % 2:
        world.spec(f"[dependencies]\nlib = '*'{TARGETS}")
        assert world.solve().code == 0
    offline = {"matrix": ["--spec=env.toml"], "recipe new": ["--spec=env.toml"]}
    for command, parser in commands_of(build_parser()):
        name = command.removeprefix("lockgen ")
        for _ in range(4):
            (world.project / "requirements.txt").write_text("lib>=9\n")
            world.spec(FAILING[seed % len(FAILING)] + TARGETS)
            actions = [action for action in parser._actions if not isinstance(action, argparse._HelpAction)]
            chosen = [action for action in actions if action.required or chance.random() < 0.25]
            words = [*name.split(), *(word for action in chosen for word in words_for(action, chance))]
            words += offline.get(name, ["--offline"] * (name in ("init", "import", "run", "shell", "wrapper", "pack")))
            outcome = world.run(*words)
            assert outcome.code in (0, 1, 2, 3) and "bug in lockgen" not in outcome.err, words
            assert outcome.code == 0 or outcome.err or outcome.out, words
            # A spec that `init` or `import` wrote would lead a later command to the public registries.
            for path in world.project.iterdir():
                if path.is_file() and not re.fullmatch(r"env\..*lock\.yml", path.name):
                    path.unlink()
