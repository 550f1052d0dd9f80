"""Warns, in one line, when a lock is unproven and its packages are from times too far apart to trust together."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from packaging.version import Version

from lockgen.base.wording import Note, command_line
from lockgen.lock.graph import dependencies
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.solver.engine import Solution
from lockgen.solver.explain.held_back import newer_ranks
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Spec
from lockgen.spec.rules.measured import coverage_of
from lockgen.spec.rules.model import Rule

_DAY = 86_400
_YEAR = 365 * _DAY
# For this long, a package's newest release is trusted whatever its dependencies do.
_DAYS_TO_CATCH_UP = 120
# This finds an upper bound, in a wheel's syntax or in conda's.
_CAP = re.compile(r"<|==|~=|\d\.?\*|^\S+ \d")
# A version such as 2025.1 marks data, such as time zones, which breaks nothing.
_FIRST_YEAR = 2000
# From this major version on, a project counts years or releases with it, and a new one need not break anything.
_FIRST_COUNTING_MAJOR = 15


class _Gap(NamedTuple):
    seconds: float
    text: str
    names: frozenset[str]


def doubt_about(spec: Spec, lock: Lock, solutions: Mapping[str, Solution]) -> list[Note]:
    """Return a note about the widest gap between an entry and one of its dependencies, if any is wide enough."""
    if any(locked.proof for locked in lock.targets):
        return []
    gaps: list[_Gap] = []
    for locked in lock.targets:
        if locked.target.name in solutions:
            gaps += _gaps(solutions[locked.target.name], locked)
    if not gaps:
        return []
    widest = max(gaps, key=lambda gap: (gap.seconds, gap.text))
    prove = command_line("solve", spec.path, "--prove")
    text = f"{widest.text}, so they may not run together; `{prove}` tries them, and repairs a failure"
    return [Note("note", text, about=widest.names)]


def _gaps(solution: Solution, locked: LockedTarget) -> Iterator[_Gap]:
    entries = solution.request.wanted.entries
    named = {entry.name for entry in entries}
    pinned = {entry.name for entry in (*entries, *solution.request.spec.constraints) if _CAP.search(str(entry))}
    edges = [(edge.holder, edge) for edge in dependencies(locked) if edge.holder and named & edge.holder.names]
    capped = {(package.name, edge.package.name) for package, edge in edges if _CAP.search(edge.requirement)}
    for package, edge in edges:
        dependency = edge.package
        if edge.optional or not package.distributions or not dependency.distributions:
            continue
        own_time, other_time = _tested_at(solution, package), _tested_at(solution, dependency)
        if not own_time or not other_time:
            continue
        if own_time < other_time and (package.name, dependency.name) not in capped:
            text = _how_dependency_moved(solution, package, dependency, own_time)
        elif own_time - other_time >= _YEAR and pinned & dependency.names:
            gap = _in_years(own_time - other_time)
            text = f"{_label(package)} is {gap} newer than {_label(dependency)}, which the spec holds back"
        else:
            continue
        if text and not _is_measured(solution, package, other_time):
            yield _Gap(abs(own_time - other_time), text, frozenset(package.names | dependency.names))


def _how_dependency_moved(
    solution: Solution, package: LockedPackage, dependency: LockedPackage, since: float
) -> str | None:
    """Describe how far an uncapped dependency has moved since a package came out, or return None if that is not far."""
    name = dependency.name if dependency.name in dependency.distributions else next(iter(dependency.distributions))
    version = parse_version(dependency.distributions[name])
    if version is None or version.major > _FIRST_YEAR:
        return None
    history = solution.view.history(name, dependency.name)
    finals = [release for release in history if not release.is_prerelease]
    then = max((release for release in finals if history[release] <= since), default=Version("0"))
    if then.release[:2] >= version.release[:2] or version not in history:
        return None
    # A package's newest release counts as current for longer, since its authors have seen no need for another.
    gap = history[version] - since
    if gap >= (2 * _YEAR if _is_newest(solution, package) else _YEAR):
        return f"{_label(package)} is {_in_years(gap)} older than {_label(dependency)}, which it does not cap"
    # A dependency such as jax breaks its users within months, and says so by starting a new series of versions.
    new_series = {_series(release) for release in finals if then < release <= version} - {_series(then)}
    is_fast = len(new_series) >= (1 if _has_broken_another(solution, name) else 2)
    has_had_time = gap >= _DAYS_TO_CATCH_UP * _DAY or not _is_newest(solution, package)
    if is_fast and has_had_time and then in history and version.major < _FIRST_COUNTING_MAJOR:
        return f"{_label(package)} came out with {name} {then} and does not cap it, but gets {name} {version}"
    return None


def _series(version: Version) -> tuple[int, int]:
    """Return the part of a version that changes when compatibility breaks: the major, or below 1.0 the minor."""
    return (version.major, 0) if version.major else (0, version.minor)


def _has_broken_another(solution: Solution, name: str) -> bool:
    """Say whether a rule keeps this distribution below a newer release for the sake of some locked package."""
    if name not in solution.chosen:
        return False
    project = solution.view.projects[name]
    newer = newer_ranks(project, solution.chosen[name])
    caps = [need for _, need in solution.needs_on(name) if need.optional and isinstance(need.why, Rule)]
    return any(newer & ~project.ranking.mask(cap) for cap in caps)


def _label(package: LockedPackage) -> str:
    return f"{package.name} {package.version}"


def _in_years(seconds: float) -> str:
    years = int(seconds // _YEAR)
    return "a year" if years == 1 else f"{years} years"


def _is_newest(solution: Solution, package: LockedPackage) -> bool:
    names = [name for name in package.distributions if name in solution.chosen]
    return not any(newer_ranks(solution.view.projects[name], solution.chosen[name]) for name in names)


def _tested_at(solution: Solution, package: LockedPackage) -> float | None:
    """Return when a wheel's release came out, or when a conda package was built and tested."""
    if package.kind == "conda":
        built = solution.conda[package.name].record.timestamp
        return built.timestamp() if built else None
    candidate = solution.chosen.get(package.name)
    if candidate is None or candidate.release is None or solution.view.projects[package.name].direct:
        return None
    if candidate.release.first_upload > 0:
        return candidate.release.first_upload
    estimate = solution.view.file_time(package.name, candidate)
    return estimate.timestamp() if estimate else None


def _is_measured(solution: Solution, package: LockedPackage, dependency_time: float) -> bool:
    """Say whether the package has run beside dependencies at least as new, and the rules that came of that are on."""
    for name, version in package.distributions.items():
        coverage = coverage_of(name)
        if coverage and parse_version(version) and coverage.versions.contains(version, prereleases=True):
            is_in_time = dependency_time <= coverage.day.timestamp() + _DAY
            return is_in_time and solution.view.rules.follows_measured_table(name)
    return False
