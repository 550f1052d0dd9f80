"""Short texts that cost their parsers dearly: wheel tags that multiply, and numbers of thousands of digits."""

import pytest
from support.packages import core_metadata

DIGITS = "9" * 5000


def tags(count):
    return "-".join(".".join(f"{part}{at}" for at in range(count)) for part in "abc")


def test_an_index_cannot_stop_a_solve_with_them(world):
    world.pypi("lib 1.0")
    world.pypi("lib 1.1", python=f">={DIGITS}")
    world.pypi("lib 2.0", requires=f"other>={DIGITS}")
    world.pypi("lib 3.0", metadata=core_metadata("lib", DIGITS))
    world.pypi("other 1.0")
    listing = world.server.projects["index"]["lib"]
    sample = listing["lib-1.0-py3-none-any.whl"]
    for name in (f"lib-{DIGITS}.tar.gz", f"lib-4.0-{DIGITS}-py3-none-any.whl", f"lib-5.0-{tags(2000)}.whl"):
        listing[name] = {**sample, "filename": name}
    world.spec("[dependencies]\nlib = '*'")
    outcome = world.solve()
    assert outcome.code == 0, outcome.err
    assert world.locked() == ["lib 1.1 wheel"]


@pytest.mark.parametrize("table", ["dependencies", "conda-dependencies", "constraints"])
def test_a_spec_with_such_a_number_is_bad_input(world, table):
    world.pypi("lib 1.0")
    world.spec(f"[{table}]\nlib = '>={DIGITS}'")
    outcome = world.solve()
    assert outcome.code == 2 and "env.toml:5" in outcome.err and "the limit for a number" in outcome.err


def test_a_variable_or_a_check_may_hold_such_a_number(world):
    world.spec(f"[env]\nPI = '3.{DIGITS}'\n[verify]\npi = {{ python = 'print(\"{DIGITS}\")' }}")
    assert (world.solve().code, world.run("check", "env.toml").code) == (0, 0)


@pytest.mark.parametrize("command", [["matrix"], ["recipe", "new"]], ids=" ".join)
def test_an_argument_with_such_a_number_is_bad_input(world, command):
    world.pypi("lib 1.0", sdist="pure")
    world.spec("")
    assert world.run(*command, f"lib>={DIGITS}", "--spec", "env.toml").code == 2


@pytest.mark.parametrize(
    ("old", "new"), [("py3-none-any", tags(2000)), ("other: '>=1'", f"other: '>={DIGITS}'")], ids=["tags", "digits"]
)
def test_a_lock_with_them_is_refused(world, old, new):
    world.pypi("lib 1.0", requires="other>=1")
    world.pypi("other 1.0")
    world.spec("[dependencies]\nlib = '*'")
    assert world.solve().code == 0
    world.lock_path.write_text(world.lock_path.read_text().replace(old, new))
    outcome = world.run("check", "env.toml")
    assert outcome.code == 1 and "env.conda-lock.yml: too" in outcome.err
