"""Describes a target's failure as data: the few entries that cause it, why they do, and what a fix might change."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from lockgen.base.errors import Problem
from lockgen.base.wording import listed
from lockgen.solver.engine import AnyNeed, Conflict, Project, Refusal, Solution
from lockgen.solver.explain.deduction import Deduction, Link
from lockgen.solver.explain.phrases import describe_wanted, floor_for
from lockgen.solver.explain.story import Story
from lockgen.spec.model import CondaEntry, PythonEntry
from lockgen.spec.rules.model import Rule
from lockgen.spec.targets import Target

_MOST_IN_A_HEADLINE = 4
_SECONDS_TO_REDUCE = 10
_SECONDS_TO_DEDUCE = 10


@dataclass(frozen=True)
class Failure:
    """Explains why one target has no solution with one Python."""

    target: Target
    lines: tuple[str, ...]
    # These are the requirements that conflict, as a headline words them, and those of them that are entries.
    asked: tuple[str, ...]
    entries: tuple[PythonEntry | CondaEntry, ...]
    rules: tuple[Rule, ...]
    # By setting of the target, these are the values that some candidate needed.
    floors: Mapping[str, list[str]]
    # These are the recipes that the spec has not opted in to, each with its warning.
    opt_in_recipes: Mapping[str, str]
    # Only a channel has these names, and not as a Python distribution.
    conda_only: frozenset[str]
    # These conda packages provide the distribution of their own name, on this target or another.
    same_on_index: frozenset[str]
    # These packages of the story have a pre-release as their newest release.
    prereleases: Mapping[str, str]
    without_binary: frozenset[str]
    # These packages of the story lack a binary, and could be built from a recipe.
    compilable: tuple[str, ...]
    needs_allow_build: frozenset[str]
    blames_python: bool


def problems_of(failures: list[Failure], python: str) -> list[Problem]:
    """Return one problem for each group of targets that fail alike."""
    alike: dict[tuple[str, ...], list[Failure]] = {}
    for failure in failures:
        alike.setdefault(failure.lines, []).append(failure)
    problems = []
    for lines, group in alike.items():
        what = listed(group[0].asked) if 0 < len(group[0].asked) <= _MOST_IN_A_HEADLINE else "the spec"
        targets = [failure.target for failure in group]
        where = listed(f"{target.name} (CUDA {target.cuda})" if target.cuda else target.name for target in targets)
        problems.append(Problem(f"{what} cannot be locked for {where} with Python {python}", lines))
    return problems


async def explain_conflicts(conflicts: list[Conflict], solutions: list[Solution]) -> list[Failure]:
    """Explain each conflict. The `solutions` of other targets tell more about what conda's packages provide."""
    same_on_index = set()
    for view in (*(conflict.view for conflict in conflicts), *(solution.view for solution in solutions)):
        for package, provided in view.conda_contents.items():
            if canonicalize_name(package.name) in provided:
                same_on_index.add(package.name)
    return [await _explain(conflict, frozenset(same_on_index)) for conflict in conflicts]


async def _explain(conflict: Conflict, same_on_index: frozenset[str]) -> Failure:
    roots = await _conflicting_roots(conflict)
    entries = tuple(need.why for need in roots if isinstance(need.why, PythonEntry | CondaEntry))
    deduction = Deduction(conflict, _SECONDS_TO_DEDUCE)
    deduction.require(edge for need in roots for edge in conflict.graph.roots[need])
    stuck = deduction.propagate_with_assumptions()
    story = Story(deduction)
    if stuck is None:
        lines = [f"{entry.origin} asks for {entry}" for entry in entries]
        lines.append("no choice of versions satisfies all that these need")
    else:
        lines = story.tell(stuck)
    view, blame = deduction.view, story.blame
    unlisted = (name for name, project in view.projects.items() if not project.listed.candidates)
    prereleases = {name: _newest_prerelease(project) for name, project in blame.projects.items()}
    return Failure(
        target=view.request.target,
        lines=tuple(lines),
        asked=tuple(dict.fromkeys(describe_wanted(need) for need in roots if need.why)),
        entries=entries,
        rules=tuple(blame.rules.values()),
        floors=_all_floors(deduction, blame.floors),
        opt_in_recipes=blame.opt_in_recipes,
        conda_only=frozenset(name for name in unlisted if name in view.conda_names),
        same_on_index=same_on_index,
        prereleases={name: version for name, version in prereleases.items() if version},
        without_binary=frozenset(blame.without_binary),
        compilable=tuple(blame.compilable),
        needs_allow_build=frozenset(blame.needs_allow_build),
        blames_python=blame.python,
    )


def _all_floors(deduction: Deduction, told: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Return every value that was needed for the settings in a story. It tells only a few, and a lower one may do."""
    floors = {key: list(values) for key, values in told.items()}
    for cause in deduction.causes.values():
        floor = None
        if isinstance(cause, Refusal):
            floor = cause.floor
        elif isinstance(cause, Link) and isinstance(cause.target, str):
            floor = floor_for(cause.target, cause.need)
        if floor and floor[0] in floors:
            floors[floor[0]].append(floor[1])
    return floors


def _newest_prerelease(project: Project) -> str | None:
    versions = (candidate.version for candidate in project.listed.candidates if not candidate.is_yanked)
    newest = max(filter(None, versions), default=None)
    return newest.public if newest and newest.is_prerelease else None


async def _conflicting_roots(conflict: Conflict) -> list[AnyNeed]:
    """Drop the roots that the conflict persists without, in large blocks first and then one by one."""
    edges_of = conflict.graph.roots
    roots = list(edges_of)
    deadline = time.monotonic() + _SECONDS_TO_REDUCE
    block = len(roots)
    while block > 1:
        block = (block + 1) // 2
        at = 0
        while at < len(roots) and time.monotonic() < deadline:
            rest = roots[:at] + roots[at + block :]
            if rest and await conflict.encoding.solve([edge for need in rest for edge in edges_of[need]]) is None:
                roots = rest
            else:
                at += block
    return roots
