"""Random small universes: a lock is found exactly when one exists, it is valid and stable, and what is said is true.

LOCKGEN_TEST_SEEDS=2000 runs more of them.
"""

import itertools
import operator
import os
import random
from dataclasses import dataclass

import pytest
from support.statements import untrue

import lockgen

DISTRIBUTIONS = ["aa", "bb", "cc", "dd"]
LIBRARIES = ["libx", "liby"]
OPERATORS = {"": lambda a, b: True, ">=": operator.ge, "<": operator.lt, "==": operator.eq, "!=": operator.ne}


@dataclass(frozen=True)
class Bound:
    name: str
    operator: str
    version: int
    extra: bool = False

    @property
    def text(self):
        return f"{self.operator}{self.version}" if self.operator else ""

    def pep_508(self):
        return f"{self.name}{'[x]' if self.extra else ''}{self.text}"

    def allows(self, package):
        return package is not None and OPERATORS[self.operator](package.version, self.version)


@dataclass(frozen=True)
class Package:
    name: str
    version: int
    conda: bool
    needs: tuple
    extra_needs: tuple
    # It has only a native sdist, so a recipe builds it.
    built: bool = False


class Universe:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.conda_name = {name: self.random.choice([name, f"py{name}"]) for name in DISTRIBUTIONS}
        self.conda_name.update({name: name for name in LIBRARIES})
        conda_share = self.random.choice([0, 0.5, 0.7])
        self.built_share = self.random.choice([0, 0, 0.3])
        self.packages = [
            self.package(name, version, conda)
            for name in DISTRIBUTIONS + LIBRARIES
            for version in (1, 2, 3)
            for conda in (True, False)
            if (conda or name in DISTRIBUTIONS) and self.random.random() < (conda_share if conda else 0.7)
        ]
        self.python_roots = self.bounds(DISTRIBUTIONS, self.random.randint(1, 2), extras=True)
        self.conda_roots = self.bounds(DISTRIBUTIONS + LIBRARIES, self.random.randint(0, 1) if conda_share else 0)
        self.table = self.random.choice(["dependencies", "pypi-dependencies"])

    def bounds(self, names, count, extras=False):
        choose = self.random.choice
        return tuple(
            Bound(name, choose(["", "", *OPERATORS]), choose([1, 2, 2, 3]), extras and self.random.random() < 0.25)
            for name in self.random.sample(names, min(count, len(names)))
        )

    def package(self, name, version, conda):
        others = [other for other in DISTRIBUTIONS if other != name] if name in DISTRIBUTIONS else []
        reachable = others + [other for other in LIBRARIES if conda and other != name]
        needs = self.bounds(reachable, self.random.randint(0, 2), extras=not conda)
        return Package(
            name, version, conda, needs, self.bounds(others, 1), not conda and self.random.random() < self.built_share
        )

    def publish(self, world):
        world.conda("libgcc 14")
        for entry in self.packages:
            extra = [bound.pep_508() for bound in entry.extra_needs]
            if entry.conda:
                world.conda(
                    f"{self.conda_name[entry.name]} {entry.version}",
                    depends=[f"{self.conda_name[bound.name]} {bound.text}".strip() for bound in entry.needs],
                    provides=[entry.name] if entry.name in DISTRIBUTIONS else [],
                    requires=[f"{text} ; extra == 'x'" for text in extra],
                )
            else:
                requires = [bound.pep_508() for bound in entry.needs]
                world.pypi(
                    f"{entry.name} {entry.version}",
                    requires=requires,
                    extras={"x": extra},
                    sdist=entry.built and "native",
                )
        lines = ['resolution = "highest"', f"[{self.table}]"]
        for bound in self.python_roots:
            lines.append(
                f"{bound.name} = {{ version = '{bound.text or '*'}', extras = {['x'] if bound.extra else []} }}"
            )
        lines.append("[conda-dependencies]")
        lines += [f"{self.conda_name[bound.name]} = '{bound.text or '*'}'" for bound in self.conda_roots]
        world.spec("\n".join(lines))

    def needed(self, chosen):
        """The names that the roots reach, or None if some bound is not met."""
        pending = [*((bound, False) for bound in self.python_roots), *((bound, True) for bound in self.conda_roots)]
        seen = set()
        while pending:
            bound, from_conda = pending.pop()
            package = chosen[bound.name]
            if not bound.allows(package) or (from_conda and not package.conda):
                return None
            if (bound.name, bound.extra) not in seen:
                seen.add((bound.name, bound.extra))
                pending += [(need, package.conda) for need in package.needs]
                pending += [(need, False) for need in package.extra_needs if bound.extra]
        return {name for name, _ in seen}

    def solutions(self):
        names = DISTRIBUTIONS + LIBRARIES
        options = [[None, *(package for package in self.packages if package.name == name)] for name in names]
        for combination in itertools.product(*options):
            chosen = dict(zip(names, combination, strict=True))
            if self.needed(chosen) == {name for name in names if chosen[name]}:
                yield chosen

    def label(self, package):
        return f"{self.conda_name[package.name] if package.conda else package.name} {package.version} " + (
            "conda" if package.conda else "recipe" if package.built else "wheel"
        )


def assert_the_cache_changes_nothing(world, cold, chance):
    """What is cached is read at once and the rest arrives later, so each state of it has its own order of events."""
    written = world.lock_path.exists() and world.lock_path.read_bytes()
    for share_lost in (0, 0.5):
        world.lock_path.unlink(missing_ok=True)
        for entry in sorted((world.root / "cache").glob("*-v[0-9]/*/*")):
            if chance.random() < share_lost:
                entry.unlink()
        assert world.solve() == cold
        assert (world.lock_path.exists() and world.lock_path.read_bytes()) == written


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOCKGEN_TEST_SEEDS", "40"))))
def test_the_solver_agrees_with_brute_force(seed, world, monkeypatch):
    monkeypatch.setenv("LOCKGEN_HINT_SECONDS", "0")
    universe = Universe(seed)
    universe.publish(world)
    solutions = {
        tuple(sorted(universe.label(package) for package in found.values() if package)): found
        for found in universe.solutions()
    }

    outcome = world.solve()

    assert outcome.code == (0 if solutions else 1), outcome.err
    assert_the_cache_changes_nothing(world, outcome, universe.random)
    if not solutions:
        assert "asks for" in outcome.err and "own check" not in outcome.err
        assert untrue(universe, world.spec_path.read_text(), None, outcome.err) == []
        return
    chosen = solutions[tuple(line for line in world.locked() if "libgcc" not in line)]
    assert untrue(universe, world.spec_path.read_text(), chosen, outcome.err) == []
    if not any(package.conda or package.built for package in universe.packages):
        names = [bound.name for bound in universe.python_roots]
        for other in solutions.values():
            differences = [other[name].version - chosen[name].version for name in names]
            assert min(differences) < 0 or max(differences) == 0, "a named package is older than it need be"
    lock = lockgen.read_lock(world.lock_path)
    assert lockgen.solve(lockgen.load_spec(world.spec_path), previous=lock).lock == lock
