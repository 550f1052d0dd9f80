"""Files of each format, as users have them in git. They are never written anew: every release must open them."""

from pathlib import Path

import pytest

import lockgen
from lockgen.base.variables import with_variables
from lockgen.cli.main import main
from lockgen.lock.write import render_lock
from lockgen.project.opened import open_lock
from lockgen.project.records import has_valid_proof
from lockgen.spec.rules.load import is_learnt, read_rules
from lockgen.spec.targets import Target

STORED = Path(__file__).with_name("stored")
LOCK = STORED / "env.conda-lock.yml"


def test_a_stored_lock_still_satisfies_its_spec():
    assert main(["check", str(STORED / "env.toml")]) == 0


def in_todays_format(path):
    return path.read_text().replace("lockgen.format: '1'", "lockgen.format: '2'")


def test_a_stored_rule_binds_only_its_target():
    (rule,) = read_rules(STORED / "rule-for-one-target/env.rules.toml")
    assert [rule.target.covers(Target.default(name)) for name in ("linux-64", "osx-arm64")] == [True, False]


def test_a_stored_lock_is_read_whole():
    lock = lockgen.read_lock(LOCK)
    assert [locked.provider("native").kind for locked in lock.targets] == ["wheel", "wheel", "recipe"]
    assert render_lock(lock, LOCK) == {path: in_todays_format(path) for path in STORED.glob("*-lock.yml")}


def test_a_stored_pack_opens():
    (locked,) = open_lock(STORED / "env-gpu.lockgen.zip").lock.targets
    assert (locked.target.cuda, locked.env, locked.provider("tabular").name) == (
        "12.4",
        {"MODE": "stored"},
        "hierarchy",
    )


def test_a_lock_in_format_2_keeps_which_variables_are_expanded():
    assert main(["check", str(STORED / "format-2/env.toml")]) == 0
    (locked,) = lockgen.read_lock(STORED / "format-2/env.conda-lock.yml").targets
    assert with_variables({"HOME": "/me"}, locked.env) == {"HOME": "/me", "PLAIN": "$5", "DATA": "/me/data"}


def test_a_lock_keeps_the_date_of_an_age_and_what_its_proof_covers():
    spec = lockgen.load_spec(STORED / "proof-of-checks/env.toml")
    lock = lockgen.read_lock(spec.lock_path)
    assert main(["check", str(spec.path)]) == 0
    assert render_lock(lock, spec.lock_path) == {spec.lock_path: in_todays_format(spec.lock_path)}
    assert (spec.minimum_age.days, str(spec.as_of)) == (7, "2025-01-01 00:00:00+00:00")
    assert spec.targets[0].checks[1].imports == "./mine"
    (locked,) = lock.targets
    assert locked.cutoff.startswith("2026-12-22T") and locked.proof_inputs and has_valid_proof(spec, locked)


def test_an_earlier_lock_of_a_local_project_stays_valid_and_keeps_its_proof():
    spec = lockgen.load_spec(STORED / "proof-of-packages/env.toml")
    lock = lockgen.read_lock(spec.lock_path)
    assert main(["check", str(spec.path)]) == 0
    assert render_lock(lock, spec.lock_path) == {spec.lock_path: in_todays_format(spec.lock_path)}
    assert "verify.mine" in lock.targets[0].proof and has_valid_proof(spec, lock.targets[0])


@pytest.mark.parametrize(
    ("name", "cap", "check", "at"),
    [("first", "dep<4.0", "import app", None), ("with-check", "core<4.0", "verify.train", "train.py:3")],
)
def test_a_file_of_learnt_rules_keeps_its_cap_and_the_check_that_taught_it(name, cap, check, at):
    path = STORED / f"learnt-rules/{name}.rules.toml"
    (rule,) = read_rules(path)
    assert is_learnt(path) and [need.template for need in rule.constrain] == [cap]
    assert (rule.learnt.check, rule.learnt.platform, rule.learnt.at) == (check, "linux-64", at)


def test_the_environments_of_a_pyproject_keep_their_days_family_and_rules():
    path = STORED / "environments/pyproject.toml"
    assert main(["check", str(path)]) == 0
    default, oldest = (lockgen.load_spec(path, environment=name) for name in ("default", "oldest"))
    assert [[rule.id for rule in spec.rules if rule.learnt] for spec in (default, oldest)] == [[], ["learnt-base"]]
    locks = [lockgen.read_lock(spec.lock_path) for spec in (default, oldest)]
    for spec, lock in zip((default, oldest), locks, strict=True):
        assert render_lock(lock, spec.lock_path) == {spec.lock_path: spec.lock_path.read_text()}
    (newest,), (lowest,) = (lock.targets for lock in locks)
    assert (newest.wheels_because_of, newest.provider("torchcodec").needs_conda[0].requirement[:6]) == (
        "fast",
        "ffmpeg",
    )
    assert newest.provider("opencv-python") is newest.provider("opencv-python-headless")
    assert [(day.day, day.entry, day.holds) for day in lowest.days] == [("2021-02-01", "core 1.0", ("base",))]
    assert default.tasks["test"].env == {"MODE": "test"}
