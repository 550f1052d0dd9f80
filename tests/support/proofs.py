"""Running `--prove` in a world, and reading what it wrote."""

import tomllib

import lockgen
from support.runnable import HOST_PLATFORM

OTHER_PLATFORM = "osx-arm64" if HOST_PLATFORM != "osx-arm64" else "linux-64"


def proven(world, *options):
    outcome = world.solve("--prove", *options)
    assert outcome.code == 0, outcome.err
    assert world.run("check", "env.toml").code == 0 and not world.scratch()
    return outcome


def learnt(world):
    keys = ("package", "versions", "constrain", "constrain-conda", "require", "refuse")
    rules = tomllib.loads(world.rules_path.read_text()).get("rule", [])
    return sorted(" ".join(str(rule[key]) for key in keys if key in rule) for rule in rules)


def record(world, target=HOST_PLATFORM):
    return lockgen.read_lock(world.lock_path).target(target).proof
