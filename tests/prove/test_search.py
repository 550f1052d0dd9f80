"""The search and the staircase on generated universes, where the true bounds are known."""

import os
import random

import pytest

from lockgen.prefix.result import Result
from lockgen.prove.evidence import CheckFailure, Frame
from lockgen.prove.search import search
from lockgen.prove.trial import Attempt, Base, Trial
from lockgen.solver.versions import PYTHON, Bound, ListedVersion, Package
from tools.staircase import Span, Staircase

SEEDS = range(int(os.environ.get("LOCKGEN_TEST_SEEDS", 200)))
APP, RUNNER, HELPER, A, B = map(Package, ("app", "runner", "helper", "a", "b"))
MONTH = 30 * 86_400


def failure(error, *named, **more):
    return CheckFailure(Result("check", "failed", error), error, named=named, **more)


class World:
    """A lab whose packages have the versions 0 and up. The failing lock has the newest, or those in `locked`."""

    named = (APP, RUNNER)

    def __init__(self, counts, *, locked=(), previous=None, then=None):
        self.counts, self.locked, self.previous = {APP: 1, RUNNER: 1, **counts}, dict(locked), previous
        # The versions that were current when the app was released. None means that nothing has a date.
        self.then = then
        self.uninstallable, self.tried = set(), set()

    def releases(self, package):
        return [ListedVersion(str(at), self.time(package, at)) for at in range(self.counts.get(package, 1))]

    def time(self, package, at):
        return None if self.then is None else (1000 + at - self.then.get(package, 0)) * MONTH

    def matters(self, package):
        return True

    def solve(self, attempt):
        kept = {Base.FAILING: self.locked, Base.PREVIOUS: self.previous, Base.NEWEST: {}}[attempt.base]
        if kept is None:
            return None
        allowed = {package: list(range(count)) for package, count in self.counts.items()}
        allowed.update({bound.package: [0] for bound in attempt.bounds if not bound.operator})
        for package, operator, version in attempt.bounds:
            if operator and package in allowed:
                limit = int(version)
                allowed[package] = [at for at in allowed[package] if (at < limit if operator == "<" else at == limit)]
        for package in allowed if attempt.as_of else ():
            in_time = [at for at in allowed[package] if self.time(package, at) < attempt.as_of]
            allowed[package] = in_time or allowed[package][:1]
        self.restrict(allowed)
        if not all(allowed.values()):
            return None
        return {
            package: str(kept[package] if kept.get(package) in ats else ats[-1]) for package, ats in allowed.items()
        }

    def restrict(self, allowed):
        """Applies what the packages' metadata says."""

    def run(self, attempt, description):
        versions = self.solve(attempt)
        if versions is None:
            return Trial(attempt, {})
        chosen = {package: int(version) for package, version in versions.items()}
        self.tried.add(frozenset(chosen.items()))
        if not self.uninstallable.isdisjoint(chosen.items()):
            return Trial(attempt, versions)
        found = self.check(chosen)
        return Trial(attempt, versions, found is None, found)

    def search(self, **options):
        return search(self, self.run(Attempt(), ""), **options)

    def bounds(self, **options):
        return sorted(str(finding.bound) for finding in self.search(**options).findings)


class Universe(World):
    """Each dependency, and Python, works between two hidden bounds. The lock has some too new and some too old.

    A fault is in the app, or in the project's own code which a test runner calls, or it gives no traceback at all.
    """

    def __init__(self, seed):
        chance = random.Random(seed)
        counts = {Package(name): chance.randint(2, 40) for name in "abcdef"[: chance.randint(1, 6)]}
        counts[PYTHON] = chance.randint(1, 5)
        then = {package: chance.randrange(count) for package, count in counts.items()}
        is_dated, is_upgrade = chance.choice([(True, False), (True, True), (False, True), (False, False)])
        super().__init__(counts, previous=then if is_upgrade else None, then=then if is_dated else None)
        self.tops = {package: count - 1 for package, count in counts.items()}
        self.bottoms = {package: chance.randint(0, at) for package, at in then.items()}
        for package in chance.sample(list(counts), min(len(counts), chance.randint(1, 3))):
            self.tops[package] = chance.randint(then[package], self.tops[package])
            if self.bottoms[package] and chance.random() < 0.3:
                self.locked[package] = chance.randrange(self.bottoms[package])
        # Where only steps can find a passing version, each wrong version must say so by its error.
        kinds = ["app", "project", "silent"] if is_upgrade or (is_dated and not self.locked) else ["app", "project"]
        self.kinds = {package: chance.choice(kinds[: 2 if package == PYTHON else 3]) for package in counts}
        self.lacks_helper = chance.random() < 0.3
        for package, top in self.tops.items():
            if top + 2 < counts[package] and chance.random() < 0.2:
                self.uninstallable.add((package, top + 1))

    def check(self, chosen):
        for package, top in self.tops.items():
            if not self.bottoms[package] <= chosen[package] <= top:
                if self.kinds[package] == "silent":
                    return failure("exited with 1")
                inner = Frame(APP, "app.py:1") if self.kinds[package] == "app" else Frame(None, "train.py:3")
                error = f"{package.name} is too {'new' if chosen[package] > top else 'old'}"
                named = [] if package == PYTHON else [package]
                return failure(error, *named, frames=(inner, Frame(RUNNER, "runner.py:1")), blames_python=not named)
        if self.lacks_helper and HELPER not in chosen:
            return failure("no helper", frames=(Frame(APP, "app.py:2"),), missing="h", additions=("x", "helper"))
        return None

    def truth(self):
        """The bounds that are needed, each with who is to blame and the line of the project."""
        found = {Bound(HELPER): (APP, None)} if self.lacks_helper else {}
        blame = {"app": (APP, None), "project": (None, "train.py:3"), "silent": (None, None)}
        for package, top in self.tops.items():
            if package in self.locked:
                found[Bound(package, ">=", str(self.bottoms[package]))] = blame[self.kinds[package]]
            elif top + 1 < self.counts[package]:
                found[Bound(package, "<", str(top + 1))] = blame[self.kinds[package]]
        return found


def test_the_search_finds_the_true_bounds_and_their_owners_and_nothing_else():
    costs, kinds = [], set()
    for seed in SEEDS:
        universe = Universe(seed)
        if not universe.truth():
            continue
        outcome = universe.search()
        assert outcome and outcome.is_complete and outcome.best.passed, seed
        assert {finding.bound: (finding.blamed, finding.at) for finding in outcome.findings} == universe.truth(), seed
        costs.append(len(universe.tried))
        kinds.update((finding.bound.operator, finding.bound.package == PYTHON) for finding in outcome.findings)
    assert kinds == {("", False), ("<", False), ("<", True), (">=", False), (">=", True)}
    assert sorted(costs)[len(costs) // 2] < 16


def test_the_search_ends_where_nothing_passes():
    for seed in SEEDS[:40]:
        universe = Universe(seed)
        universe.tops[A] = -1
        assert universe.search() is None, seed


class Upgrade(World):
    """Of 32 packages that were upgraded from their first release, one broke at `broke`."""

    def __init__(self, culprit, broke, *, has_traceback):
        packages = [Package(f"p{number:02}") for number in range(32)]
        super().__init__(dict.fromkeys(packages, 33 if has_traceback else 9), previous=dict.fromkeys(packages, 0))
        self.named, self.culprit, self.broke, self.has_traceback = packages, packages[culprit], broke, has_traceback

    def check(self, chosen):
        if chosen[self.culprit] < self.broke:
            return None
        return (
            failure("gone", self.culprit, frames=(Frame(None, "t.py:1"),)) if self.has_traceback else failure("wrong")
        )


@pytest.mark.parametrize(("has_traceback", "most_trials"), [(False, 14), (True, 10)])
def test_one_culprit_among_32_upgrades_takes_few_trials(has_traceback, most_trials):
    for culprit in range(32):
        world = Upgrade(culprit, 1 + culprit % 8, has_traceback=has_traceback)
        assert world.bounds() == [f"p{culprit:02} <{world.broke}"]
        assert len(world.tried) <= most_trials


def test_a_known_bound_is_confirmed_in_two_trials():
    world = Upgrade(7, 20, has_traceback=True)
    assert world.bounds(known=[Bound(world.culprit, "<", "20")]) == ["p07 <20"] and len(world.tried) == 1 + 2


class Removed(World):
    """The project uses what `a` removed at 17. Only the next few releases say so."""

    def check(self, chosen):
        error = "AttributeError: gone" if chosen[A] > 30 else "AttributeError: it was removed in 17.0"
        return failure(error, A, frames=(Frame(None, "t.py:1"),)) if chosen[A] >= 17 else None


@pytest.mark.parametrize(("releases", "trials"), [(25, 2), (34, 4)])
def test_a_release_that_the_error_names_is_tried_first_and_a_reworded_error_is_no_progress(releases, trials):
    world = Removed({A: releases}, then={})
    assert world.bounds() == ["a <17"] and len(world.tried) == 1 + trials


class Pair(World):
    """`a` and `b` changed a shared format at their releases 3 and 2, and `a` broke for good at 6."""

    def __init__(self):
        super().__init__({A: 9, B: 5}, previous={A: 0, B: 0})

    def check(self, chosen):
        return failure("wrong") if chosen[A] >= 6 or (chosen[A] >= 3) != (chosen[B] >= 2) else None


class Clash(Pair):
    """Either may be new, but not both."""

    def check(self, chosen):
        return failure("wrong") if chosen[A] >= 3 and chosen[B] >= 2 else None


def test_two_packages_that_matter_only_together():
    assert Pair().bounds() == ["a <6"]
    assert Clash().bounds() in (["a <3"], ["b <2"])


class Dragging(World):
    """`a` broke at 6. Its releases before 3 fail on a new `b`, and those from 5 on need that."""

    def __init__(self, **options):
        super().__init__({A: 9, B: 2}, then={}, **options)

    def restrict(self, allowed):
        if allowed[B] == [0]:
            allowed[A] = [at for at in allowed[A] if at < 5]

    def check(self, chosen):
        return failure("gone", B, A) if chosen[A] >= 6 else failure("b", B) if chosen[A] < 3 and chosen[B] else None


@pytest.mark.parametrize("previous", [None, {A: 0, B: 0}])
def test_the_cap_is_on_the_culprit_and_not_on_what_drags_it_back(previous):
    assert Dragging(previous=previous).bounds() == ["a <6"]


class Hiding(Dragging):
    """`a` broke at 6, and `b` at 1. The releases of `a` before 3 hide that, since they allow no new `b`."""

    def restrict(self, allowed):
        if allowed[A] and allowed[A][-1] < 3:
            allowed[B] = [at for at in allowed[B] if at == 0]

    def check(self, chosen):
        return failure("gone", A) if chosen[A] >= 6 else failure("changed") if chosen[B] else None


def test_a_second_fault_does_not_make_the_first_cap_too_low():
    assert Hiding().bounds() == ["a <6", "b <1"]


class OneFault(World):
    def __init__(self, found):
        super().__init__({A: 3}, previous={A: 0})
        self.check = lambda chosen: found if chosen[A] else None


OWN, IN_A, IN_RUNNER = Frame(None, "test.py:7"), Frame(A, "a.py:1"), Frame(RUNNER, "runner.py:1")
IN_APP = Frame(APP, "app.py:1", frozenset([A]))


@pytest.mark.parametrize(
    ("found", "blamed", "at"),
    [
        (failure("TypeError", frames=(IN_A, IN_APP, OWN, IN_RUNNER)), APP, None),
        (failure("TypeError", frames=(IN_A, OWN, IN_APP)), None, "test.py:7"),
        (failure("TypeError", frames=(IN_RUNNER, IN_A, OWN)), None, "test.py:7"),
        (failure("TypeError", frames=(IN_RUNNER,)), None, None),
        (failure("AssertionError: not close", frames=(IN_APP, OWN, IN_RUNNER)), None, "test.py:7"),
        (failure("was killed by SIGSEGV", subject=APP), APP, None),
        (failure("SyntaxError", frames=(IN_A,), subject=A), A, None),
        (failure("ImportError", APP, frames=(IN_A,), subject=A), APP, None),
    ],
)
def test_blame_goes_by_the_traceback(found, blamed, at):
    (finding,) = OneFault(found).search().findings
    assert (finding.bound, finding.blamed, finding.at) == (Bound(A, "<", "1"), blamed, at)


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

    def other_needs(self, release):
        return None

    def cell(self, release, jax, thorough=False):
        if not self.solves(release, jax):
            return Trial(Attempt(), {})
        self.tried.add((release, jax))
        passed = self.floor[release] <= jax <= self.cap[release]
        return Trial(Attempt(), {}, passed, None if passed else failure("no"))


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
