"""The one line that a solve says when a lock is unproven, and the dates of its packages give reason for doubt."""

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

_YEAR = 365 * 86_400
# An upper bound, in a wheel's words or in conda's.
_CAP = re.compile(r"<|==|~=|\d\.?\*|^\S+ \d")


class _Gap(NamedTuple):
    seconds: float
    text: str


def doubt(spec: Spec, lock: Lock, solutions: Mapping[str, Solution]) -> list[Note]:
    if any(locked.proof for locked in lock.targets):
        return []
    solved = (locked for locked in lock.targets if locked.target.name in solutions)
    gaps = [gap for locked in solved for gap in _gaps(solutions[locked.target.name], locked)]
    if not gaps:
        return []
    way = command_line("solve", spec.path, "--prove")
    return [Note("note", f"{max(gaps).text}, so they may not run together; `{way}` tries them, and mends a failure")]


def _gaps(solution: Solution, locked: LockedTarget) -> Iterator[_Gap]:
    entries = solution.request.wanted.entries
    named = {entry.name for entry in entries}
    edges = [edge for edge in dependencies(locked) if edge.holder and not named.isdisjoint(edge.holder.names)]
    capped = {(edge.holder.name, edge.package.name) for edge in edges if edge.holder and _CAP.search(edge.requirement)}
    pinned = {entry.name for entry in (*entries, *solution.request.spec.constraints) if _CAP.search(str(entry))}
    for edge in edges:
        holder, dependency = edge.holder, edge.package
        if not (holder and holder.distributions and dependency.distributions) or edge.optional:
            continue
        own, other = _time(solution, holder), _time(solution, dependency)
        if not (own and other) or abs(own - other) < _YEAR or _is_measured(solution, holder, other):
            continue
        years = int(abs(own - other) // _YEAR)
        start = f"{holder.name} {holder.version} is {'a year' if years == 1 else f'{years} years'}"
        end = f"than {dependency.name} {dependency.version}"
        if own > other and not pinned.isdisjoint(dependency.names):
            yield _Gap(own - other, f"{start} newer {end}, which the spec holds back")
        # A package's newest release counts as current for longer, since its authors have seen no need for another.
        is_old = own < other and (years > 1 or not _is_newest(solution, holder))
        if is_old and (holder.name, dependency.name) not in capped and _has_moved(solution, dependency, own):
            yield _Gap(other - own, f"{start} older {end}, which it does not cap")


def _is_newest(solution: Solution, package: LockedPackage) -> bool:
    chosen = ((name, solution.chosen[name]) for name in package.distributions if name in solution.chosen)
    return not any(newer_ranks(solution.state.projects[name], candidate) for name, candidate in chosen)


def _time(solution: Solution, package: LockedPackage) -> float | None:
    """When a wheel's release came out, or a conda package was built and tested."""
    if package.kind == "conda":
        built = solution.conda[package.name].record.timestamp
        return built.timestamp() if built else None
    release = solution.chosen[package.name].release if package.name in solution.chosen else None
    return release.first_upload if release and release.first_upload > 0 else None


def _is_measured(solution: Solution, package: LockedPackage, dependency_time: float) -> bool:
    """Its smoke program has run beside dependencies at least as new, and the rules that came of that are on."""
    for name, version in package.distributions.items():
        coverage = coverage_of(name)
        if coverage and parse_version(version) and coverage.versions.contains(version, prereleases=True):
            in_time = dependency_time <= coverage.day.timestamp() + 86_400
            return in_time and solution.state.reader.book.is_on(f"measured-{name}-")
    return False


def _has_moved(solution: Solution, dependency: LockedPackage, since: float) -> bool:
    """More than fixes have come out since then. A version that is a date marks data, such as time zones."""
    version = parse_version(dependency.version)
    project = solution.state.projects.get(dependency.name)
    if version is None or version.major > 2000:
        return False
    candidates = project.listed.candidates if project else ()
    then = (found.version for found in candidates if found.release and 0 < found.release.first_upload <= since)
    return max(filter(None, then), default=Version("0")).release[:2] < version.release[:2]
