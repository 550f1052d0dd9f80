"""Why a package is below its newest release."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

from lockgen.explain.deduction import Choice, Deduction, Link, Restriction, package_of
from lockgen.explain.story import Story, asker, refused, worded
from lockgen.solver.candidates import Candidate
from lockgen.solver.needs import CondaNeed, Need
from lockgen.solver.project import Project
from lockgen.solver.ranking import is_pinned, mask_of, ranks_in
from lockgen.solver.solution import Holder, Solution
from lockgen.sources.conda_package import name_in
from lockgen.sources.releases import upload_time

_SECONDS_TO_DEDUCE = 3
_YEARS_THAT_ALARM = 2


@dataclass(frozen=True)
class HeldBack:
    name: str
    version: str
    newest: str
    reason: str
    # How much older the release is, where that is alarming and the user did not ask for it.
    years: int = 0

    def __str__(self) -> str:
        age = f" ({self.years} years older)" if self.years else ""
        return f"{self.name} is held at {self.version}{age}, below {self.newest}: {self.reason}"


def held_distribution(solution: Solution, name: str) -> HeldBack | None:
    chosen, node = solution.chosen.get(name), solution.graph.base(name)
    if chosen is None or chosen.version is None or node is None:
        return None
    project = solution.knowledge.projects[name]
    ranking = project.ranking
    newer = newer_ranks(project, chosen)
    if not newer:
        return None
    newest = max(_versions(project, newer))
    usable = newer & ~mask_of(node.refusals)
    if chosen.kind != "recipe":
        usable &= ~ranking.select(lambda each: each.kind == "recipe")
    # With no usable release above, the next one up says best what is in the way.
    wanted = (max if usable else min)(_versions(project, usable or newer))
    best = ranking.select(lambda each: each.version == wanted) & (usable or newer)
    demands = solution.demands_on(name)
    own_pin = next((need for holder, need in demands if holder is None and not ranking.mask(need) & newer), None)
    if own_pin and not isinstance(own_pin.why, str):
        return HeldBack(name, str(chosen.version), str(newest), _bound(solution, None, own_pin))
    # Packages' bounds first: a bound that only aligns targets says the least.
    blocking = [(holder, need) for holder, need in demands if not ranking.mask(need) & best]
    if not usable and (refusal := node.refusals.get(next(ranks_in(best)))):
        reason = f"{wanted} {refused(refusal)}"
    elif blocking:
        reason = _bound(solution, *min(blocking, key=lambda each: isinstance(each[1].why, str)))
    elif is_pinned(chosen, solution.request.pins.distributions.get(name)):
        reason = _pinned(name)
    elif name in solution.knowledge.supplied and chosen.kind == "conda":
        reason = _needed_from_conda(solution, chosen.conda_name)
    else:
        reason = _deduced(solution, node, best)
    return HeldBack(name, str(chosen.version), str(newest), reason, _years_behind(project, chosen.version, newest))


def held_conda_package(solution: Solution, name: str) -> HeldBack | None:
    pool, chosen = solution.knowledge.pool, solution.conda[name]
    builds = pool.everything(name)
    newer = [each for each in builds if each.record.version > chosen.record.version]
    if not newer:
        return None
    usable = [each for each in newer if each not in pool.refusals]
    best = [each for each in usable or newer if each.version == (usable or newer)[0].version]
    bounds = [
        (each.holder, each.need) for each in solution.demands if isinstance(each.need, CondaNeed) and each.need.why
    ]
    for package in solution.conda.values():
        bounds += [(package, CondaNeed(spec)) for spec in package.depends]
        bounds += [(package, CondaNeed(spec, optional=True)) for spec in package.record.constrains]
    blocking = (
        (holder, need)
        for holder, need in bounds
        if name_in(need.spec) == name and not any(each.matches(need.spec) for each in best)
    )
    pin = solution.request.pins.conda.get(name)
    if first := next(blocking, None):
        reason = _bound(solution, *first)
    elif not usable:
        reason = f"{newer[0].version} {refused(pool.refusals[newer[0]])}"
    elif pin and pin.version == chosen.version:
        reason = _pinned(name)
    else:
        reason = _deduced(solution, name, mask_of(map(builds.index, best)))
    return HeldBack(name, chosen.version, newer[0].version, reason)


def newer_ranks(project: Project, chosen: Candidate) -> int:
    """The final, unyanked releases above the chosen one. A local version is not a release of its own."""
    current = chosen.version
    return project.ranking.select(
        lambda each: (
            bool(current and each.version and each.version > current and each.version.public != current.public)
            and not (
                each.is_prerelease
                or each.is_yanked
                or each.version_unknown
                or each.conda_name in project.preference.doubtful
            )
        )
    )


def _versions(project: Project, mask: int) -> Iterator[Version]:
    return filter(None, (project.ranking.candidates[rank].version for rank in ranks_in(mask)))


def _years_behind(project: Project, chosen: Version, newest: Version) -> int:
    times = {each.version: upload_time(each.file) for each in project.listed if each.file}
    old, new = times.get(chosen), times.get(newest)
    years = (new - old).days // 365 if old and new else 0
    return years if years >= _YEARS_THAT_ALARM else 0


def _bound(solution: Solution, holder: Holder, need: Need | CondaNeed) -> str:
    if holder is not None:
        return f"{solution.describe(holder)} {worded(need, brief=True)}"
    return need.why if isinstance(need.why, str) else f"{asker(need.why)} asks for {need}"


def _pinned(name: str) -> str:
    return f"the lock pins it (--upgrade-package {name} releases it)"


def _needed_from_conda(solution: Solution, conda_name: str) -> str:
    users = sorted(each.name for each in solution.conda.values() if conda_name in each.needs)
    who = f"conda's {users[0]} needs" if users else "the spec asks for"
    return f"{who} conda's {conda_name}, and no newer one fits"


def _deduced(solution: Solution, choice: Choice, wanted: int) -> str:
    """Suppose the newer version beside the other named packages as they are, and see what breaks."""
    graph = solution.graph
    deduction = Deduction(graph, time.monotonic() + _SECONDS_TO_DEDUCE)
    deduction.restrict(Restriction(Link(choice, wanted & deduction.ranks(choice), False, None)))
    deduction.demand(edge for edges in graph.roots.values() for edge in edges)
    chosen: dict[Choice, int] = {node: 1 << rank for node, rank in solution.ranks.items()}
    chosen.update((name, 1 << deduction.builds(name).index(each)) for name, each in solution.conda.items())
    for other in list(deduction.required):
        if package_of(other) != package_of(choice) and other not in ("python", "pip"):
            deduction.restrict(
                Restriction(Link(other, _same_version(deduction, other, chosen[other]), False, None), assumed=True)
            )
    stuck = deduction.descend(chosen)
    if stuck is None:
        return "the versions of the other packages leave no room for it"
    return "; ".join(Story(deduction, brief=True).tell(stuck))


def _same_version(deduction: Deduction, choice: Choice, chosen: int) -> int:
    """The ranks that differ from the chosen one only in source or build."""
    rank = next(ranks_in(chosen))
    if isinstance(choice, str):
        builds = deduction.builds(choice)
        return mask_of(at for at, each in enumerate(builds) if each.version == builds[rank].version)
    if choice.project is None:
        return chosen
    ranking = choice.project.ranking
    return deduction.ranks(choice) & ranking.select(lambda each: each.version == ranking.candidates[rank].version)
