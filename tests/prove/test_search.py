"""The search and the staircase on generated universes, where the true bounds are known."""

import os
import random

import pytest

from lockgen.prefix.result import Result
from lockgen.prove.evidence import Failure
from lockgen.prove.search import Search, Trial
from lockgen.prove.staircase import Span, Staircase
from lockgen.solver.trials import Dated, Package

SEEDS = range(int(os.environ.get("LOCKGEN_TEST_SEEDS", 300)))
APP, HELPER, MONTH = Package("app"), Package("helper"), 30 * 86_400


def failure(error, *suspects, **more):
    return Failure(Result("check", "failed", error), error, suspects, **more)


class Universe:
    """A pinned app. Each dependency works between two hidden bounds, and the app's own day lies between them."""

    def __init__(self, seed):
        chance = random.Random(seed)
        self.named, self.is_dated = [APP], chance.random() < 0.7
        self.counts = {Package(name): chance.randint(2, 40) for name in "abcdef"[: chance.randint(1, 6)]}
        self.then = {package: chance.randrange(count) for package, count in self.counts.items()}
        self.tops = {package: count - 1 for package, count in self.counts.items()}
        for package in chance.sample(list(self.counts), min(len(self.counts), chance.randint(1, 3))):
            self.tops[package] = chance.randint(self.then[package], self.tops[package])
        self.bottoms = {package: chance.randint(0, then) for package, then in self.then.items()}
        self.is_silent = {package: self.is_dated and chance.random() < 0.3 for package in self.counts}
        self.lacks_helper = chance.random() < 0.3
        self.uninstallable = {(package, top + 1) for package, top in self.tops.items() if chance.random() < 0.2}
        self.uninstallable -= {(package, count - 1) for package, count in self.counts.items()}
        self.tried = set()

    def releases(self, package):
        then = self.then.get(package, 0)
        months = (1000 + at - then for at in range(self.counts.get(package, 1)))
        return [Dated(str(at), month * MONTH if self.is_dated else None) for at, month in enumerate(months)]

    def solve(self, holds):
        chosen = {package: count - 1 for package, count in self.counts.items()}
        chosen.update((hold.package, int(hold.below or 1) - 1) for hold in holds)
        return {APP: "0", **{package: str(at) for package, at in chosen.items()}}

    def run(self, holds, doing):
        versions = self.solve(holds)
        self.tried.add(frozenset(versions.items()))
        if any((package, int(version)) in self.uninstallable for package, version in versions.items()):
            return Trial(holds, versions)
        for package, top in self.tops.items():
            if not self.bottoms[package] <= int(versions[package]) <= top:
                error = f"{package.name} is too {'new' if int(versions[package]) > top else 'old'}"
                found = failure("wrong", APP) if self.is_silent[package] else failure(error, package, APP)
                return Trial(holds, versions, failure=found)
        if self.lacks_helper and HELPER not in versions:
            return Trial(
                holds, versions, failure=failure("no helper", APP, raiser=APP, missing="h", additions=("x", "helper"))
            )
        return Trial(holds, versions, passed=True)


def test_the_search_finds_the_true_bounds_and_keeps_nothing_else():
    costs = []
    for seed in SEEDS:
        universe = Universe(seed)
        if (start := universe.run((), "")).passed:
            continue
        repairs = Search(universe).repairs(start)
        costs.append(len(universe.tried))
        assert repairs is not None, seed
        true = {package: str(top + 1) for package, top in universe.tops.items() if top + 1 < universe.counts[package]}
        holds = tuple(repair.hold for repair in repairs)
        assert dict(holds) == {**true, **({HELPER: None} if universe.lacks_helper else {})}, seed
        assert universe.run(holds, "").passed
        assert not any(universe.run(holds[:at] + holds[at + 1 :], "").passed for at in range(len(holds))), seed
        assert {repair.needer for repair in repairs} == {(APP, "0")}
    assert len(costs) > len(SEEDS) / 2 and sorted(costs)[len(costs) // 2] < 20


def test_the_search_ends_where_nothing_passes():
    for seed in SEEDS[:50]:
        universe = Universe(seed)
        universe.tops[Package("a")] = -1
        assert Search(universe).repairs(universe.run((), "")) is None, seed


class Dragging(Universe):
    """`a` broke at 6. Its releases before 3 fail on a new `b`, and those from 5 on need that."""

    def __init__(self):
        super().__init__(0)
        self.is_dated, self.counts, self.then = True, {Package("a"): 9, Package("b"): 2}, {}

    def solve(self, holds):
        chosen = super().solve(holds)
        is_dragged = chosen[Package("b")] == "0"
        return {**chosen, Package("a"): min(chosen[Package("a")], "4" if is_dragged else "9")}

    def run(self, holds, doing):
        versions = self.solve(holds)
        a, b = (int(versions[package]) for package in self.counts)
        found = (
            failure("gone", Package("a"), APP) if a >= 6 else failure("b", Package("b"), APP) if a < 3 and b else None
        )
        return Trial(holds, versions, not found, found)


def test_the_cap_is_on_the_culprit_and_not_on_what_drags_it_back():
    universe = Dragging()
    assert [tuple(repair.hold) for repair in Search(universe).repairs(universe.run((), ""))] == [(Package("a"), "6")]


class Hiding(Dragging):
    """`a` broke at 6, and `b` at 1. The releases of `a` before 3 hide that, since they allow no new `b`."""

    def solve(self, holds):
        chosen = Universe.solve(self, holds)
        return {**chosen, Package("b"): chosen[Package("b")] if int(chosen[Package("a")]) >= 3 else "0"}

    def run(self, holds, doing):
        versions = self.solve(holds)
        a, b = (int(versions[package]) for package in self.counts)
        found = failure("gone", Package("a"), APP) if a >= 6 else failure("changed", APP) if b else None
        return Trial(holds, versions, not found, found)


def test_a_second_fault_does_not_make_the_first_cap_too_low():
    universe = Hiding()
    holds = [repair.hold for repair in Search(universe).repairs(universe.run((), ""))]
    assert dict(holds) == {Package("a"): "6", Package("b"): "1"}


class Stairs:
    """Rising floors and caps, and metadata that rules out some of what lies below the floor."""

    releases, jaxes = 40, 50

    def __init__(self, seed):
        chance = random.Random(seed)
        steps = [sorted(chance.sample(range(1, self.releases), 4)) for _ in range(2)]
        floors, caps = sorted(chance.sample(range(20), 5)), sorted(chance.sample(range(20, self.jaxes), 5))
        self.floor = [floors[sum(step <= at for step in steps[0])] for at in range(self.releases)]
        self.cap = [caps[sum(step <= at for step in steps[1])] for at in range(self.releases)]
        self.slack, self.tried = chance.choice([0, 3]), set()

    def contemporary(self, release):
        return (self.floor[release] + self.cap[release]) // 2

    def solves(self, release, jax):
        return jax is None or jax >= self.floor[release] - self.slack

    def mends(self, release):
        return None

    def cell(self, release, jax, thorough=False):
        if not self.solves(release, jax):
            return Trial((), {})
        self.tried.add((release, jax))
        passed = self.floor[release] <= jax <= self.cap[release]
        return Trial((), {}, passed, None if passed else failure("no"))


@pytest.mark.parametrize("seed", range(20))
def test_the_staircase_gives_every_release_its_bounds_from_a_few_cells(seed):
    grid = Stairs(seed)
    stairs = Staircase(grid)
    stairs.measure(random.Random(seed))
    for release in range(grid.releases):
        span = stairs.found[max(other for other in stairs.found if other <= release)]
        assert isinstance(span, Span) and (span.floor, span.cap) == (grid.floor[release], grid.cap[release])
    caps = {cap for _, _, cap, _ in stairs.steps("cap")}
    assert caps == set(grid.cap) - {grid.jaxes - 1} and not stairs.holes
    assert len(grid.tried) < grid.releases * grid.jaxes / 12
