"""Explains why a package of a solution is below its newest release."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import Version

from lockgen.base.names import name_in
from lockgen.solver.engine import (
    AlignedWith,
    Candidate,
    CondaNeed,
    Dependent,
    Need,
    Node,
    Project,
    Refusal,
    Solution,
    is_pinned,
    mask_of,
    ranks_in,
    subject_of,
)
from lockgen.solver.explain import phrases
from lockgen.solver.explain.day_effects import as_locked, holding_day
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import upload_time
from lockgen.spec.rules.model import Rule

_YEARS_THAT_ALARM = 2


class _Why(NamedTuple):
    text: str
    rules: Iterable[object] = ()
    is_pinned: bool = False


_PINNED = _Why("the lock pins it", is_pinned=True)


@dataclass(frozen=True)
class HeldBack:
    """Describes a package that is below its newest release."""

    name: str
    version: str
    newest: str
    reason: str
    # These rules from `--prove` hold the package, directly or through other packages.
    learnt_rules: tuple[Rule, ...] = ()
    # Nothing but the earlier lock was seen to hold the package.
    is_pinned: bool = False
    # If the release is alarmingly old and the user did not ask for that, it is this many years behind.
    years: int = 0
    needs_compiler: bool = False
    # A day holds it, or `resolution = "lowest"` does.
    is_held_by_a_day: bool = False

    def __str__(self) -> str:
        age = f" ({self.years} years older)" if self.years else ""
        return f"{self.name} is held at {self.version}{age}, below {self.newest}: {self.reason}"


class _Obstacle(NamedTuple):
    """Describes what stands between a distribution and the best of its newer releases."""

    newest: Version
    # This is the newest release that is usable or, if none is, the next one up; and the mask of its candidates.
    wanted: Version
    wanted_ranks: int
    # This is set only if every newer release is refused.
    refusal: Refusal | None = None
    bound: tuple[Dependent, Need] | None = None

    @property
    def is_from_the_spec(self) -> bool:
        return bool(self.bound and _is_from_the_spec(*self.bound))


def held_distribution(solution: Solution, name: str) -> HeldBack | None:
    """Return why a chosen distribution is below its newest release, or None if it is not."""
    obstacle = _obstacle(solution, name)
    # The index's releases mean nothing for a project in the user's own folder.
    if obstacle is None or any(
        entry.name == name and entry.direct and entry.direct.kind == "path"
        for entry in solution.request.wanted.python_entries
    ):
        return None
    chosen, node, project = solution.chosen[name], solution.graph.base(name), solution.view.projects[name]
    assert node
    assert chosen.version
    behind = dict(_obstacles_behind(solution, obstacle))
    by_choice = None if obstacle.is_from_the_spec and not _is_lowered(solution, name) else _why_by_day(solution, name)
    why = by_choice or _why_distribution_is_held(solution, node, obstacle, is_in_a_circle=name in behind)
    is_asked_for = any(each.is_from_the_spec for each in (obstacle, *behind.values()))
    is_dated = by_choice or solution.view.day_of(name)
    origins_behind = [each.bound[1].why for each in behind.values() if each.bound]
    return HeldBack(
        name,
        str(chosen.version),
        str(obstacle.newest),
        why.text,
        _learnt_rules([*why.rules, *origins_behind]),
        why.is_pinned,
        years=0 if is_asked_for or is_dated else _years_behind(project, chosen.version, obstacle.newest),
        needs_compiler=bool(obstacle.refusal and obstacle.refusal.needs_compiler),
        is_held_by_a_day=by_choice is not None,
    )


def _is_lowered(solution: Solution, name: str) -> bool:
    return name in solution.view.lowered


def _why_by_day(solution: Solution, name: str) -> _Why | None:
    if _is_lowered(solution, name):
        return _Why('the spec has resolution = "lowest"')
    day = holding_day(solution, name)
    return _Why(f"it is kept near {as_locked(day)}") if day else None


def _why_distribution_is_held(solution: Solution, node: Node, obstacle: _Obstacle, *, is_in_a_circle: bool) -> _Why:
    project, request = node.project, solution.request
    assert project
    name, chosen = project.name, solution.candidate(node)
    if obstacle.refusal:
        return _Why(f"{obstacle.wanted} {phrases.describe_refusal(obstacle.refusal, request)}", [obstacle.refusal.rule])
    if obstacle.bound and not is_in_a_circle:
        return _why_bound(solution, *obstacle.bound)
    if is_pinned(chosen, request.pins.distributions.get(name)):
        return _PINNED
    best = next(project.ranking.candidates_in(obstacle.wanted_ranks))
    for rule in solution.view.rules.matching(subject_of(name, best)):
        if rule.avoid:
            return _Why(f"{rule.reason} (rule {rule.id})")
    if chosen.kind == "conda":
        if request.spec.conda_first and not obstacle.wanted_ranks & project.ranking.not_from_index:
            return _Why('conda has no newer one, and the spec has prefer = "conda-first"')
        if solution.view.is_needed_from_conda(name):
            users = sorted(package.name for package in solution.conda.values() if chosen.conda_name in package.needs)
            who = f"conda's {users[0]} needs" if users else "the spec asks for"
            return _Why(f"{who} conda's {chosen.conda_name}, and no newer one fits")
    return _why_by_deduction(solution, node, obstacle.wanted_ranks)


def held_conda_package(solution: Solution, name: str) -> HeldBack | None:
    """Return why a chosen conda package is below its newest version, or None if it is not."""
    chosen = solution.conda[name]
    builds = solution.view.conda_builds(name)
    newer = [package for package in builds if package.record.version > chosen.record.version]
    if not newer:
        return None
    provided = solution.view.conda_contents.get(chosen) or [name]
    is_capped = any(need.why and not newer[-1].matches(need.spec) for _, need in _conda_needs_on(solution, name))
    if not is_capped and (by_day := next(filter(None, (_why_by_day(solution, each) for each in provided)), None)):
        return HeldBack(name, chosen.version, newer[0].version, by_day.text, is_held_by_a_day=True)
    why = _why_conda_package_is_held(solution, chosen, builds, newer)
    return HeldBack(name, chosen.version, newer[0].version, why.text, _learnt_rules(why.rules), why.is_pinned)


def _why_conda_package_is_held(
    solution: Solution, chosen: CondaPackage, builds: list[CondaPackage], newer: list[CondaPackage]
) -> _Why:
    name, request = chosen.name, solution.request
    if name == "python" and not request.spec.python.contains(newer[0].version, prereleases=True):
        return _Why(f"{request.spec.python_origin} asks for Python {request.spec.python}")
    usable = [build for build in newer if build not in solution.view.conda_refusals]
    wanted = [build for build in usable or newer if build.version == (usable or newer)[0].version]
    for dependent, need in _conda_needs_on(solution, name):
        if not any(build.matches(need.spec) for build in wanted):
            return _why_bound(solution, dependent, need)
    if not usable:
        refusal = solution.view.conda_refusals[newer[0]]
        return _Why(f"{newer[0].version} {phrases.describe_refusal(refusal, request)}")
    pin = request.pins.conda.get(name)
    if pin and pin.version == chosen.version:
        return _PINNED
    return _why_by_deduction(solution, name, mask_of(map(builds.index, wanted)))


def _conda_needs_on(solution: Solution, name: str) -> list[tuple[Dependent, CondaNeed]]:
    """Return the bounds on a conda package: first those of the spec and of rules, then those of other packages."""
    needs = [(dependent, need) for dependent, need in solution.active_needs if isinstance(need, CondaNeed) and need.why]
    for package in solution.conda.values():
        needs += [(package, CondaNeed(text)) for text in solution.conda_depends[package]]
        needs += [(package, CondaNeed(text, optional=True)) for text in package.record.constrains]
    return [(dependent, need) for dependent, need in needs if name_in(need.spec) == name]


def newer_ranks(project: Project, chosen: Candidate) -> int:
    """Return the mask of the final, unyanked releases above the chosen one, apart from its own local versions."""
    current, ranking = chosen.version, project.ranking
    if current is None:
        return 0

    def is_a_release(candidate: Candidate) -> bool:
        if candidate.is_prerelease or candidate.is_yanked or candidate.version_unknown:
            return False
        if candidate.conda_name in project.preference.namesakes or candidate in project.preference.unsupported:
            return False
        return not (candidate.version and candidate.version.local and candidate.version.public == current.public)

    return mask_of(rank for rank in ranks_in(ranking.above(current)) if is_a_release(ranking.candidates[rank]))


def _obstacle(solution: Solution, name: str) -> _Obstacle | None:
    chosen, node = solution.chosen.get(name), solution.graph.base(name)
    if chosen is None or node is None:
        return None
    project = solution.view.projects[name]
    ranking, newer = project.ranking, newer_ranks(project, chosen)
    if not newer:
        return None
    usable = newer & ~mask_of(node.refusals)
    if chosen.kind != "recipe":
        usable &= ~ranking.select(lambda candidate: candidate.kind == "recipe")
    wanted = max(_versions(project, usable)) if usable else min(_versions(project, newer))
    obstacle = _Obstacle(max(_versions(project, newer)), wanted, ranking.at(wanted) & (usable or newer))
    needs = solution.needs_on(name)
    for dependent, need in needs:
        if _is_from_the_spec(dependent, need) and not ranking.mask(need) & newer:
            return obstacle._replace(bound=(dependent, need))
    # A bound that only aligns targets says the least, so any other comes first.
    blocking = [(dependent, need) for dependent, need in needs if not ranking.mask(need) & obstacle.wanted_ranks]
    bound = min(blocking, key=lambda pair: isinstance(pair[1].why, AlignedWith), default=None)
    refusal = None if usable else node.refusals.get(next(ranks_in(obstacle.wanted_ranks)))
    # If a package's own bound is in the way too, then another driver would not help.
    if refusal is None or (phrases.is_about_gpu(refusal) and bound and bound[1].why is None):
        return obstacle._replace(bound=bound)
    return obstacle._replace(refusal=refusal)


def _is_from_the_spec(dependent: Dependent, need: Need) -> bool:
    return dependent is None and not isinstance(need.why, AlignedWith)


def _obstacles_behind(solution: Solution, first: _Obstacle) -> Iterator[tuple[str, _Obstacle]]:
    """Yield the held package whose bound is this obstacle, then the one that holds that, and so on, each once."""
    seen = set()
    obstacle: _Obstacle | None = first
    while obstacle and obstacle.bound and obstacle.bound[0]:
        name = phrases.name_of(obstacle.bound[0])
        obstacle = None if name in seen else _obstacle(solution, name)
        if obstacle:
            seen.add(name)
            yield name, obstacle


def _versions(project: Project, mask: int) -> Iterator[Version]:
    return filter(None, (candidate.version for candidate in project.ranking.candidates_in(mask)))


def _years_behind(project: Project, chosen: Version, newest: Version) -> int:
    old, new = (
        upload_time(candidate.file) if candidate and candidate.file else None
        for candidate in map(project.listed.at, (chosen, newest))
    )
    years = (new - old).days // 365 if old and new else 0
    return years if years >= _YEARS_THAT_ALARM else 0


def _learnt_rules(origins: Iterable[object]) -> tuple[Rule, ...]:
    return tuple(dict.fromkeys(origin for origin in origins if isinstance(origin, Rule) and origin.learnt))


def _why_bound(solution: Solution, dependent: Dependent, need: Need | CondaNeed) -> _Why:
    spec = solution.request.spec
    if dependent is None:
        return _Why(phrases.describe_root(need, spec), [need.why])
    package = phrases.describe_package(solution, dependent)
    return _Why(f"{package} {phrases.describe_need(need, spec, brief=True)}", [need.why])


def _why_by_deduction(solution: Solution, choice: Node | str, wanted: int) -> _Why:
    from lockgen.solver.explain.blockers import what_blocks

    return _Why(*what_blocks(solution, choice, wanted))
