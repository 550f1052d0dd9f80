"""Why a package is below its newest release."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import Version

from lockgen.base.names import name_in
from lockgen.solver.engine import (
    AlignedWith,
    Candidate,
    CondaNeed,
    Holder,
    Need,
    Node,
    Project,
    Reason,
    Refusal,
    Solution,
    is_pinned,
    mask_of,
    ranks_in,
)
from lockgen.solver.explain.phrases import asker, is_about_gpu, refused, worded
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import upload_time

_YEARS_THAT_ALARM = 2
_PINNED = "the lock pins it"


@dataclass(frozen=True)
class HeldBack:
    name: str
    version: str
    newest: str
    reason: str
    # How much older the release is, where that is alarming and the user did not ask for it.
    years: int = 0
    needs_compiler: bool = False
    # Nothing but the earlier lock was seen to hold it.
    is_pinned: bool = False
    # Every newer release came after the spec's `as-of` day.
    is_dated: bool = False

    def __str__(self) -> str:
        age = f" ({self.years} years older)" if self.years else ""
        return f"{self.name} is held at {self.version}{age}, below {self.newest}: {self.reason}"


class _Obstacles(NamedTuple):
    """What stands between a distribution and the best of its newer releases."""

    newest: Version
    wanted: Version
    best: int
    # Only if every newer release is refused.
    refusal: Refusal | None
    bound: tuple[Holder, Need] | None

    @property
    def is_own_pin(self) -> bool:
        return bool(self.bound and self.bound[0] is None and not isinstance(self.bound[1].why, AlignedWith))


def _obstacles(solution: Solution, name: str) -> _Obstacles | None:
    chosen, node = solution.chosen.get(name), solution.graph.base(name)
    if chosen is None or chosen.version is None or node is None:
        return None
    project = solution.state.projects[name]
    ranking = project.ranking
    newer = newer_ranks(project, chosen)
    if not newer:
        return None
    newest = max(_versions(project, newer))
    usable = newer & ~mask_of(node.refusals)
    if chosen.kind != "recipe":
        usable &= ~ranking.select(lambda candidate: candidate.kind == "recipe")
    # With no usable release above, the next one up says best what is in the way.
    wanted = (max if usable else min)(_versions(project, usable or newer))
    best = ranking.at(wanted) & (usable or newer)
    demands = solution.demands_on(name)
    own_pin = next((need for holder, need in demands if holder is None and not ranking.mask(need) & newer), None)
    if own_pin and not isinstance(own_pin.why, AlignedWith):
        return _Obstacles(newest, wanted, best, None, (None, own_pin))
    # Packages' bounds first: a bound that only aligns targets says the least.
    blocking = [(holder, need) for holder, need in demands if not ranking.mask(need) & best]
    bound = min(blocking, key=lambda demand: isinstance(demand[1].why, AlignedWith), default=None)
    refusal = None if usable else node.refusals.get(next(ranks_in(best)))
    if is_about_gpu(refusal) and bound and bound[1].why is None:
        refusal = None  # Another driver would not move it.
    return _Obstacles(newest, wanted, best, refusal, None if refusal else bound)


def _blamed(solution: Solution, name: str) -> Iterator[tuple[str, _Obstacles]]:
    """The held package whose bound holds this one, then the one that holds that; once round a circle."""
    seen, found = set(), _obstacles(solution, name)
    while found and found.bound and (holder := found.bound[0]):
        name = holder.name if isinstance(holder, CondaPackage) else holder.project.name if holder.project else ""
        if name in seen or not (found := _obstacles(solution, name)):
            return
        seen.add(name)
        yield name, found


def held_distribution(solution: Solution, name: str) -> HeldBack | None:
    found = _obstacles(solution, name)
    if found is None:
        return None
    chosen, node, project = solution.chosen[name], solution.graph.base(name), solution.state.projects[name]
    assert node
    assert chosen.version
    blamed, best = dict(_blamed(solution, name)), found.best
    if found.refusal:
        reason = f"{found.wanted} {refused(found.refusal, solution.request)}"
    elif found.bound and name not in blamed:
        reason = _bound(solution, *found.bound)
    elif is_pinned(chosen, solution.request.pins.distributions.get(name)):
        reason = _PINNED
    elif rule := solution.state.reader.avoiding(name, project.ranking.candidates[next(ranks_in(best))]):
        reason = f"{rule.reason} (rule {rule.id})"
    elif solution.request.spec.conda_first and chosen.kind == "conda" and not best & project.ranking.unlisted:
        reason = 'conda has no newer one, and the spec has prefer = "conda-first"'
    elif name in solution.state.supplied and chosen.kind == "conda":
        reason = _needed_from_conda(solution, chosen.conda_name)
    else:
        reason = _deduced(solution, node, best)
    is_asked_for = any(obstacles.is_own_pin for obstacles in (found, *blamed.values()))
    too_late = mask_of(rank for rank, refusal in node.refusals.items() if refusal.reason is Reason.AFTER_AS_OF)
    newest_in_time = max(_versions(project, newer_ranks(project, chosen) & ~too_late), default=chosen.version)
    years = 0 if is_asked_for else _years_behind(project, chosen.version, newest_in_time)
    is_dated = newest_in_time == chosen.version and not found.is_own_pin
    needs_compiler = bool(found.refusal and found.refusal.needs_compiler)
    return HeldBack(
        name, str(chosen.version), str(found.newest), reason, years, needs_compiler, reason is _PINNED, is_dated
    )


def held_conda_package(solution: Solution, name: str) -> HeldBack | None:
    pool, chosen = solution.state.pool, solution.conda[name]
    builds = pool.everything(name)
    newer = [package for package in builds if package.record.version > chosen.record.version]
    if not newer:
        return None
    refusals = dict(pool.refusals)
    for package, refusal in solution.graph.conda_refusals.items():
        if refusal.reason is Reason.AFTER_AS_OF:
            refusals[package] = refusal
    usable = [package for package in newer if package not in refusals]
    best = [package for package in usable or newer if package.version == (usable or newer)[0].version]
    bounds = [
        (demand.holder, demand.need)
        for demand in solution.demands
        if isinstance(demand.need, CondaNeed) and demand.need.why
    ]
    for package in solution.conda.values():
        bounds += [(package, CondaNeed(text)) for text in solution.conda_depends[package]]
        bounds += [(package, CondaNeed(text, optional=True)) for text in package.record.constrains]
    blocking = (
        (holder, need)
        for holder, need in bounds
        if name_in(need.spec) == name and not any(package.matches(need.spec) for package in best)
    )
    pin = solution.request.pins.conda.get(name)
    spec = solution.request.spec
    if name == "python" and not spec.python.contains(newer[0].version, prereleases=True):
        reason = f"{spec.python_origin} asks for Python {spec.python}"
    elif first := next(blocking, None):
        reason = _bound(solution, *first)
    elif not usable:
        first_refused = next((build for build in newer if refusals[build].reason is Reason.AFTER_AS_OF), newer[0])
        reason = f"{first_refused.version} {refused(refusals[first_refused], solution.request)}"
    elif pin and pin.version == chosen.version:
        reason = _PINNED
    else:
        reason = _deduced(solution, name, mask_of(map(builds.index, best)))
    return HeldBack(name, chosen.version, newer[0].version, reason, is_pinned=reason is _PINNED)


def newer_ranks(project: Project, chosen: Candidate) -> int:
    """The final, unyanked releases above the chosen one. A local version is not a release of its own."""
    current, candidates = chosen.version, project.ranking.candidates
    if current is None:
        return 0
    return mask_of(
        rank
        for rank in ranks_in(project.ranking.above(current))
        if not ((candidate := candidates[rank]).is_prerelease or candidate.is_yanked or candidate.version_unknown)
        and candidate.conda_name not in project.preference.doubtful
        and candidate not in project.preference.unsupported
        and not (candidate.version and candidate.version.local and candidate.version.public == current.public)
    )


def _versions(project: Project, mask: int) -> Iterator[Version]:
    return filter(None, (project.ranking.candidates[rank].version for rank in ranks_in(mask)))


def _years_behind(project: Project, chosen: Version, newest: Version) -> int:
    old, new = (
        upload_time(candidate.file) if candidate and candidate.file else None
        for candidate in map(project.listed.at, (chosen, newest))
    )
    years = (new - old).days // 365 if old and new else 0
    return years if years >= _YEARS_THAT_ALARM else 0


def _bound(solution: Solution, holder: Holder, need: Need | CondaNeed) -> str:
    if holder is not None:
        return f"{solution.describe(holder)} {worded(need, brief=True)}"
    if isinstance(need.why, AlignedWith):
        return f"it is kept at the same version as on {need.why.target}"
    return f"{asker(need.why)} asks for {need}"


def _needed_from_conda(solution: Solution, conda_name: str) -> str:
    users = sorted(package.name for package in solution.conda.values() if conda_name in package.needs)
    who = f"conda's {users[0]} needs" if users else "the spec asks for"
    return f"{who} conda's {conda_name}, and no newer one fits"


def _deduced(solution: Solution, choice: Node | str, wanted: int) -> str:
    from lockgen.solver.explain.what_if import what_breaks

    return what_breaks(solution, choice, wanted)
