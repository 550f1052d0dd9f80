"""Supposing a newer version in a solution, to see what would break."""

from __future__ import annotations

import time

from lockgen.solver.engine import Solution, mask_of, ranks_in
from lockgen.solver.explain.deduction import Choice, Deduction, Link, Restriction, package_of
from lockgen.solver.explain.story import Story

_SECONDS_TO_DEDUCE = 3


def what_breaks(solution: Solution, choice: Choice, wanted: int) -> str:
    """What rules out the `wanted` ranks altogether or, failing that, beside the other named packages as they are."""
    graph = solution.graph
    deduction = Deduction(graph, time.monotonic() + _SECONDS_TO_DEDUCE)
    deduction.restrict(Restriction(Link(choice, wanted & deduction.ranks(choice), False, None)))
    deduction.demand(edge for edges in graph.roots.values() for edge in edges)
    chosen: dict[Choice, int] = {node: 1 << rank for node, rank in solution.ranks.items()}
    chosen.update((name, 1 << deduction.builds(name).index(package)) for name, package in solution.conda.items())
    named = list(deduction.required)
    # Blaming a locked version first could go in a circle, since that may be held only by this one.
    if stuck := deduction.propagate():
        return "; ".join(Story(deduction, brief=True).tell(stuck))
    for other in named:
        if package_of(other) != package_of(choice) and other not in ("python", "pip"):
            deduction.restrict(
                Restriction(Link(other, _same_version(deduction, other, chosen[other]), False, None), assumed=True)
            )
    if stuck := deduction.descend(chosen):
        return "; ".join(Story(deduction, brief=True).tell(stuck))
    project = None if isinstance(choice, str) else choice.project
    if project and not project.preference.tie and not deduction.live(choice) & ~project.ranking.unlisted:
        return "that would have to come from conda, and the index's releases come first for this package"
    return "the versions of the other packages leave no room for it"


def _same_version(deduction: Deduction, choice: Choice, chosen: int) -> int:
    """The ranks that differ from the chosen one only in source or build."""
    rank = next(ranks_in(chosen))
    if isinstance(choice, str):
        builds = deduction.builds(choice)
        return mask_of(at for at, package in enumerate(builds) if package.version == builds[rank].version)
    if choice.project is None:
        return chosen
    ranking = choice.project.ranking
    return deduction.ranks(choice) & ranking.select(
        lambda candidate: candidate.version == ranking.candidates[rank].version
    )
