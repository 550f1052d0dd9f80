"""The maintainer's command that measures a package against jax, on small real packages."""

import random
import tomllib
from types import SimpleNamespace

from packaging.specifiers import SpecifierSet

import lockgen
from lockgen.prove.trial import Attempt, Trial
from lockgen.solver.what_if import what_if
from lockgen.verify import running
from lockgen.verify.smoke import SmokeProgram
from tools import measure
from tools.staircase import Staircase


def test_the_table_has_each_releases_cap_and_floor_and_what_it_forgot_to_declare(project, monkeypatch, tmp_path):
    for minor in range(1, 5):
        project.release(f"jax 1.{minor}", f"LEVEL = {minor}", f"{2020 + minor}-01-01")
    project.release("six 1.0", day="2020-01-01")
    code = "import jax\nif not {} <= jax.LEVEL <= {}: raise AttributeError('jax.thing is missing')"
    project.release("layers 1.0", "import six\n" + code.format(1, 2), "2021-06-01", requires="jax")
    project.release("layers 2.0", code.format(3, 4), "2023-06-01", requires="jax")
    programs = {name: SmokeProgram(name, f"import {name}", SpecifierSet(), ()) for name in ("jax", "layers")}
    for module in (measure, running):
        monkeypatch.setattr(module, "smoke_programs", lambda: programs)
    project.spec('[rules]\noff = ["*"]')
    spec, folder = lockgen.load_spec(project.spec_path), tmp_path / "table"
    folder.mkdir()

    with what_if(spec) as solver:
        measure.measure(programs["layers"], programs["jax"], spec, solver, folder)
        assert measure.is_current(programs["layers"], programs["jax"], solver, folder)

    table = tomllib.loads((folder / "layers.toml").read_text())
    assert (table["measured"]["versions"], table["measured"]["newest-jax"]) == (">=1.0,<=2.0", "1.4")
    assert [(rule["id"], rule["versions"], rule.get("constrain") or rule["require"]) for rule in table["rule"]] == [
        ("measured-layers-jax", "<2.0", "jax<1.3"),
        ("measured-layers-jax", ">=2.0", "jax>=1.3"),
        ("measured-layers-six", "<=1.0", "six"),
    ]


def test_releases_before_a_dip_keep_the_cap_of_the_later_ones():
    caps = [5, 5, 2, 2, 5, 5, 5]

    def cell(release, jax, thorough=False):
        failure = None if jax <= caps[release] else SimpleNamespace(error="too new")
        return Trial(Attempt(), {}, not failure, failure)

    grid = SimpleNamespace(releases=len(caps), jaxes=9, cell=cell, solves=lambda *_: True)
    grid.contemporary = grid.other_needs = lambda release: 0
    stairs = Staircase(grid)
    stairs.measure(random.Random(0))
    assert [(first, cap) for first, _, cap, _ in stairs.steps("cap")] == [(0, 5), (2, 2), (4, 5)]
