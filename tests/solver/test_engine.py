"""The engine by itself, with a provider that holds everything in memory."""

import asyncio
import dataclasses
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet
from rattler import BuildString, PackageRecord, RepoDataRecord

import lockgen
from lockgen.declared.metadata import Metadata
from lockgen.solver.engine import Conflict, Need, Reason, Refusal, Request
from lockgen.solver.engine.encoding import Encoding
from lockgen.solver.engine.rounds import solve_target
from lockgen.sources.conda.channels import Catalogue
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import group_releases

WHEELS = {"app-1.0": ("lib",), "app-2.0": ("lib>=2",), "lib-1.0": (), "lib-2.0": ("extra",), "extra-1.0": ()}


class InMemory:
    gateway = None

    def __init__(self):
        records = (
            PackageRecord(*pair, BuildString("0"), 0, "linux-64") for pair in [("python", "3.11.9"), ("pip", "24")]
        )
        urls = ((record, f"file:///c/linux-64/{record.name.normalized}-{record.version}-0.conda") for record in records)
        self.conda = [CondaPackage(RepoDataRecord(record, url[17:], url, "file:///c"), url) for record, url in urls]
        self.known = {}

    def has_fetched(self):
        return False

    def cached_releases(self, name, index=None):
        files = [IndexFile(f"{stem}-py3-none-any.whl", f"file:///{stem}") for stem in WHEELS]
        return group_releases(name, [*files, IndexFile("new-1.0-py3-none-any.whl", "file:///n", requires_python=">=4")])

    async def releases(self, name, index=None):
        return self.cached_releases(name)

    def cached_metadata(self, file):
        name, version = file.name.split("-")[:2]
        return Metadata(name, version, WHEELS[f"{name}-{version}"])

    async def catalogue(self, platform):
        return Catalogue({self.conda[0].channel: {"python", "pip"}})

    async def conda_packages(self, platform, names):
        return {name: [package for package in self.conda if package.name == name] for name in names}

    async def distributions(self, package):
        return {}

    def written_recipe(self, distribution):
        return None

    def shared(self, key, make):
        return self.known.setdefault(key, make())


@pytest.fixture
def request_for():
    def make(name):
        spec = lockgen.load_spec(
            Path("env.toml"), text=f'python = "3.11"\n[targets.linux-64]\n[dependencies]\n{name} = "*"'
        )
        return Request(spec, spec.targets[0], "3.11")

    return make


def versions(solution):
    return {name: str(candidate.version) for name, candidate in solution.chosen.items()}


def test_a_trial_with_the_same_provider_leaves_a_solution_as_it_was(request_for):
    provider, request = InMemory(), request_for("app")
    held = dataclasses.replace(request, imposed=(Need("lib", SpecifierSet("<2"), optional=True),))
    first = asyncio.run(solve_target(provider, held))
    read = {name: set(project.metadata) for name, project in first.state.projects.items()}
    assert versions(asyncio.run(solve_target(provider, request))) == {"app": "2.0", "lib": "2.0", "extra": "1.0"}
    assert versions(first) == {"app": "1.0", "lib": "1.0"}
    assert read == {name: set(project.metadata) for name, project in first.state.projects.items()}


def test_a_conflict_holds_typed_causes(request_for):
    conflict = asyncio.run(solve_target(InMemory(), request_for("new")))
    assert isinstance(conflict, Conflict)
    assert conflict.graph.base("new").refusals == {0: Refusal(Reason.REQUIRES_PYTHON, ">=4")}


def test_two_packages_released_in_step_take_one_round_for_each_batch(request_for, monkeypatch):
    for release in range(1, 301):
        monkeypatch.setitem(WHEELS, f"sdk-{release}.0", (f"core>={release}",))
        monkeypatch.setitem(WHEELS, f"core-{release}.0", ("lib>=2",) if release > 5 else ())
    rounds, solve = set(), Encoding.solve
    monkeypatch.setattr(Encoding, "solve", lambda self, roots: rounds.add(self) or solve(self, roots))
    held = dataclasses.replace(request_for("sdk"), imposed=(Need("lib", SpecifierSet("<2"), optional=True),))
    assert versions(asyncio.run(solve_target(InMemory(), held))) == {"sdk": "5.0", "core": "5.0"}
    assert len(rounds) <= 9


def test_nightly_releases_are_read_in_batches_too(request_for, monkeypatch):
    for day in range(1, 301):
        monkeypatch.setitem(WHEELS, f"nightly-1.0.dev{day}", ("lib>=2",) if day > 5 else ())
    rounds, solve = set(), Encoding.solve
    monkeypatch.setattr(Encoding, "solve", lambda self, roots: rounds.add(self) or solve(self, roots))
    held = dataclasses.replace(request_for("nightly"), imposed=(Need("lib", SpecifierSet("<2"), optional=True),))
    assert versions(asyncio.run(solve_target(InMemory(), held))) == {"nightly": "1.0.dev5"}
    assert len(rounds) <= 9


def test_unread_releases_that_nothing_tells_apart_are_one_option(request_for, monkeypatch):
    for release in range(3, 201):
        monkeypatch.setitem(WHEELS, f"lib-{release}.0", ())
    holes = ",".join(f"!={release}.0" for release in range(10, 200, 2))
    monkeypatch.setitem(WHEELS, "picky-1.0", (f"lib{holes}",))
    solution = asyncio.run(solve_target(InMemory(), request_for("picky")))
    assert versions(solution) == {"picky": "1.0", "lib": "200.0"}
    node = solution.graph.base("lib")
    # The first was read, the second stands for all that the bound allows, and the third for all that it excludes.
    assert [str(node.project.ranking.candidates[rank].version) for rank in sorted(node.options)] == [
        "200.0",
        "199.0",
        "198.0",
    ]
