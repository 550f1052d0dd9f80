"""Warns, in one line, of two entries that are from times far apart, where no day could bring them together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from lockgen.base.wording import Note, command_line
from lockgen.lock.graph import dependencies
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.solver.engine import YEAR, Solution, has_cap
from lockgen.spec.model import Spec

_FAR_APART = 2 * YEAR


def doubt_about(spec: Spec, lock: Lock, solutions: Mapping[str, Solution]) -> list[Note]:
    """Return a note about the widest gap between an entry and another that it needs, unless the lock is proven."""
    if any(locked.proof for locked in lock.targets):
        return []
    solved = [locked for locked in lock.targets if locked.target.name in solutions]
    gaps = [gap for locked in solved for gap in _gaps(solutions[locked.target.name], locked)]
    if not gaps:
        return []
    seconds, package, dependency = max(gaps, key=lambda gap: (abs(gap[0]), gap[1].name, gap[2].name))
    how = f"{int(abs(seconds) // YEAR)} years {'newer' if seconds > 0 else 'older'}"
    text = (
        f"{package.name} {package.version} is {how} than {dependency.name} {dependency.version}, so they may not run "
        f"together; `{command_line('solve', spec.path, '--prove')}` tries them, and repairs a failure"
    )
    return [Note("note", text, about=frozenset(package.names | dependency.names))]


def _gaps(solution: Solution, locked: LockedTarget) -> Iterator[tuple[float, LockedPackage, LockedPackage]]:
    """Yield how much later an entry came out than another that it needs, where that gap is wide."""
    view, entries = solution.view, solution.view.own_distributions
    bounded = {entry.name for entry in solution.request.wanted.entries if has_cap(str(entry))}

    def release(package: LockedPackage) -> tuple[float | None, bool]:
        name = min(entries & package.distributions.keys(), default="")
        version = solution.version_of(name)
        when = version and view.released(name, version, solution.conda_provider(name))
        return when or None, view.rules.has_measured(name, version)

    for edge in dependencies(locked):
        if edge.holder is None or edge.optional or edge.rule:
            continue
        (own, is_measured), (other, _) = release(edge.holder), release(edge.package)
        if not own or not other or abs(own - other) < _FAR_APART or is_measured:
            continue
        # A dependency that is old only because it has had no release since is no cause for doubt.
        if bounded & edge.package.names if own > other else not has_cap(edge.requirement):
            yield own - other, edge.holder, edge.package
