"""Finds what would break if a solution had a newer version of one package."""

from __future__ import annotations

from lockgen.solver.engine import Solution, mask_of, ranks_in
from lockgen.solver.explain.deduction import Choice, Deduction, Link, Restriction, package_of
from lockgen.solver.explain.story import Story
from lockgen.spec.rules.model import Rule

_SECONDS_TO_DEDUCE = 3


def what_blocks(solution: Solution, choice: Choice, wanted: int) -> tuple[str, tuple[Rule, ...]]:
    """Return what rules out the `wanted` ranks of a choice, and the rules that take part in that."""
    deduction = Deduction(solution, _SECONDS_TO_DEDUCE)
    deduction.restrict(Restriction(Link(choice, wanted & deduction.ranks(choice), False, None)))
    deduction.require(edge for edges in solution.graph.roots.values() for edge in edges)
    named = list(deduction.required)
    # A locked version is blamed only if nothing else is to blame, since that version may be held only by this one.
    stuck = deduction.propagate()
    if not stuck:
        chosen: dict[Choice, int] = {node: 1 << rank for node, rank in solution.ranks.items()}
        chosen.update((name, 1 << deduction.builds(name).index(build)) for name, build in solution.conda.items())
        for other in named:
            if package_of(other) != package_of(choice) and other not in ("python", "pip"):
                as_locked = Link(other, _same_version(deduction, other, chosen[other]), False, None)
                deduction.restrict(Restriction(as_locked, assumed=True))
        stuck = deduction.propagate_with_assumptions(chosen)
    if stuck:
        story = Story(deduction, brief=True)
        return "; ".join(story.tell(stuck)), tuple(story.blame.rules.values())
    project = None if isinstance(choice, str) else choice.project
    if project and not project.preference.tie_breaker:
        from_index = deduction.remaining(choice) & ~project.ranking.not_from_index
        if not from_index:
            return "that would have to come from conda, and the index's releases come first for this package", ()
    return "the versions of the other packages leave no room for it", ()


def _same_version(deduction: Deduction, choice: Choice, chosen: int) -> int:
    """Return the ranks that differ from the chosen one only in their source or build."""
    rank = next(ranks_in(chosen))
    if isinstance(choice, str):
        builds = deduction.builds(choice)
        return mask_of(at for at, package in enumerate(builds) if package.version == builds[rank].version)
    if choice.project is None:
        return chosen
    version = choice.project.ranking.candidates[rank].version
    return deduction.ranks(choice) & choice.project.ranking.select(lambda candidate: candidate.version == version)
