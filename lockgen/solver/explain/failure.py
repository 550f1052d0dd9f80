"""A target's failure as data: the few entries that cause it, and why."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from lockgen.base.errors import Problem
from lockgen.base.wording import listed
from lockgen.solver.engine import AnyNeed, CondaNeed, Conflict, Project, Refusal, Solution
from lockgen.solver.explain.deduction import Deduction, Link
from lockgen.solver.explain.phrases import floor_in
from lockgen.solver.explain.story import Story
from lockgen.spec.model import CondaEntry, PythonEntry
from lockgen.spec.rules.model import Rule
from lockgen.spec.targets import Target

_MOST_IN_A_HEADLINE = 4
_SECONDS_TO_REDUCE = 10
_SECONDS_TO_DEDUCE = 10


@dataclass(frozen=True)
class Failure:
    target: Target
    lines: tuple[str, ...]
    # What was asked for, as it reads in a headline.
    asked: tuple[str, ...] = ()
    entries: tuple[PythonEntry | CondaEntry, ...] = ()
    rules: tuple[Rule, ...] = ()
    floors: Mapping[str, list[str]] = field(default_factory=dict)
    # Recipes that the spec has not opted in to, with their notices.
    dormant: Mapping[str, str] = field(default_factory=dict)
    # Entries that only a channel has, as something other than a Python distribution.
    conda_only: frozenset[str] = frozenset()
    # The conda entries that provide the distribution of their own name, on this target or another.
    same_on_index: frozenset[str] = frozenset()
    # Of the packages in the story, those whose newest release is a pre-release.
    prereleases: Mapping[str, str] = field(default_factory=dict)
    without_binary: frozenset[str] = frozenset()
    blames_python: bool = False


def headlines(failures: list[Failure], python: str) -> list[Problem]:
    """One problem for all the targets that fail alike."""
    alike: dict[tuple[str, ...], list[Failure]] = {}
    for failure in failures:
        alike.setdefault(failure.lines, []).append(failure)
    problems = []
    for lines, group in alike.items():
        what = listed(group[0].asked) if 0 < len(group[0].asked) <= _MOST_IN_A_HEADLINE else "the spec"
        targets = (failure.target for failure in group)
        where = listed(f"{target.name} (CUDA {target.cuda})" if target.cuda else target.name for target in targets)
        problems.append(Problem(f"{what} cannot be locked for {where} with Python {python}", lines))
    return problems


async def explain_conflicts(conflicts: list[Conflict], solutions: list[Solution]) -> list[Failure]:
    graphs = [*(conflict.graph for conflict in conflicts), *(solution.graph for solution in solutions)]
    same_on_index = frozenset(
        package.name
        for graph in graphs
        for package, provided in graph.state.provisions.read.items()
        if canonicalize_name(package.name) in provided
    )
    return [await _explain(conflict, same_on_index) for conflict in conflicts]


async def _explain(conflict: Conflict, same_on_index: frozenset[str]) -> Failure:
    graph = conflict.graph
    core = await _core(conflict)
    deduction = Deduction(graph, time.monotonic() + _SECONDS_TO_DEDUCE)
    deduction.demand(edge for need in core for edge in graph.roots[need])
    stuck = deduction.descend()
    entries = tuple(need.why for need in core if isinstance(need.why, PythonEntry | CondaEntry))
    story = Story(deduction)
    if stuck is None:
        lines = [f"{entry.origin} asks for {entry}" for entry in entries]
        lines.append("no choice of versions satisfies all that these need")
    else:
        lines = story.tell(stuck)
    state = graph.state
    unlisted = (name for name, project in state.projects.items() if not project.listed.candidates)
    conda_only = frozenset(unlisted).intersection(state.pool.catalogue.owner)
    asked = (f"conda's {need}" if isinstance(need, CondaNeed) else str(need) for need in core if need.why)
    # The story names only the first few floors, and a lower one may do.
    floors = {key: list(values) for key, values in story.floors.items()}
    for cause in deduction.causes.values():
        if isinstance(cause, Refusal):
            floor = cause.floor
        else:
            floor = (
                floor_in(cause.target, cause.need)
                if isinstance(cause, Link) and isinstance(cause.target, str)
                else None
            )
        if floor and floor[0] in floors:
            floors[floor[0]].append(floor[1])
    return Failure(
        state.request.target,
        tuple(lines),
        tuple(dict.fromkeys(asked)),
        entries,
        tuple(story.rules.values()),
        floors,
        story.dormant,
        conda_only,
        same_on_index,
        {project.name: version for project in story.projects if (version := _prerelease_of(project))},
        frozenset(story.without_binary),
        story.blames_python,
    )


def _prerelease_of(project: Project) -> str | None:
    versions = (candidate.version for candidate in project.listed.candidates if not candidate.is_yanked)
    newest = max(filter(None, versions), default=None)
    return newest.public if newest and newest.is_prerelease else None


async def _core(conflict: Conflict) -> list[AnyNeed]:
    """Drop the requirements that the conflict persists without: in large blocks first, then one by one."""
    roots = conflict.graph.roots
    core = list(roots)
    deadline = time.monotonic() + _SECONDS_TO_REDUCE
    block = len(core)
    while block > 1:
        block = (block + 1) // 2
        at = 0
        while at < len(core) and time.monotonic() < deadline:
            rest = core[:at] + core[at + block :]
            if rest and await conflict.encoding.solve([edge for need in rest for edge in roots[need]]) is None:
                core = rest
            else:
                at += block
    return core
