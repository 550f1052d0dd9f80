"""Runs each table of `scenarios/*.toml` against a real channel and index. docs/development.md has the keys."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest
from conda_lock.lockfile import parse_conda_lock_file

import lockgen

STEP_KEYS = {"spec", "conda", "pypi", "files", "args", "locks", "has", "error", "exit", "says", "never", "lock-has"}


def load_scenarios():
    for path in sorted(Path(__file__).with_name("scenarios").glob("*.toml")):
        tables = tomllib.loads(path.read_text())
        shared = tables.pop("shared", {})
        for name, table in tables.items():
            packages = {key: {**shared.get(key, {}), **table.get(key, {})} for key in ("conda", "pypi")}
            yield pytest.param({**table, **packages}, id=f"{path.stem}/{name}")


@pytest.mark.parametrize("scenario", list(load_scenarios()))
def test_scenario(scenario, bare_world, monkeypatch):
    world = bare_world
    monkeypatch.setenv("LOCKGEN_LISTING_SECONDS", "0")
    first = {key: value for key, value in scenario.items() if key not in ("pythons", "then")}
    world.pythons(scenario.get("pythons", ["3.11.9"]))
    if run_step(world, first) == 0 and "args" not in first:
        assert_order_and_cache_do_not_matter(world)
    for step in scenario.get("then", []):
        run_step(world, step)


def run_step(world, step):
    assert step.keys() <= STEP_KEYS
    assert step.keys() & {"locks", "has", "error"}, "a step must expect something"
    for kind in ("conda", "pypi"):
        for label, variants in step.get(kind, {}).items():
            for options in variants if isinstance(variants, list) else [variants]:
                if options is not False:
                    getattr(world, kind)(label, **options)
    for name, text in step.get("files", {}).items():
        (world.project / name).write_text(text)
    if "spec" in step:
        world.spec(step["spec"])
    before = lock_files(world)

    outcome = world.solve(*step.get("args", []))

    said = outcome.out + outcome.err
    assert outcome.code == step.get("exit", 1 if "error" in step else 0), said
    for text in [*step.get("error", []), *step.get("says", [])]:
        assert text in said
    for text in [*step.get("never", []), "pypi..", "choice..", "Traceback"]:
        assert text not in said
    if outcome.code:
        assert lock_files(world) == before
        for story in said.split("error: ")[1:]:
            assert len(story.splitlines()) <= 17
    else:
        check_lock(world, step)
    return outcome.code


def check_lock(world, step):
    lock = lockgen.read_lock(world.lock_path)
    names = [target.target.name for target in lock.targets]
    for key in step.keys() & {"locks", "has"}:
        for name, expected in (step[key] if isinstance(step[key], dict) else dict.fromkeys(names, step[key])).items():
            actual = world.locked(name)
            assert [line for line in actual if key == "locks" or line in expected] == sorted(expected), actual
    for text in step.get("lock-has", []):
        assert text in world.lock_path.read_text()
    theirs = [
        package.url for path in world.project.glob("*-lock.yml") for package in parse_conda_lock_file(path).package
    ]
    assert sorted(theirs) == sorted(package.url for target in lock.targets for package in target.packages)
    written = lock_files(world)
    assert world.solve(*(argument for argument in step.get("args", []) if "--target" in argument)).code == 0
    assert lock_files(world) == written, "solving again changed the lock"


def assert_order_and_cache_do_not_matter(world):
    written, text = lock_files(world), world.spec_path.read_text()
    head, *tables = re.split(r"^(?=\[)", text, flags=re.M)
    backwards = ["\n".join([lines[0], *lines[:0:-1], ""]) for lines in map(str.splitlines, reversed(tables))]
    world.spec_path.write_text("".join([head, *backwards]))
    shutil.rmtree(world.root / "cache")
    for path in written:
        path.unlink()
    assert world.solve().code == 0
    assert lock_files(world) == written
    world.spec_path.write_text(text)


def lock_files(world):
    return {path: path.read_bytes() for path in world.project.glob("*-lock.yml")}
