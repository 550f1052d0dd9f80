"""Needs, refusals and absent packages as parts of a sentence."""

from __future__ import annotations

import datetime
import re
from bisect import bisect
from collections.abc import Iterable

from lockgen.base.wording import did_you_mean, listed
from lockgen.solver.engine import AlignedWith, AnyNeed, Need, Project, Reason, Refusal, Request, SolveState, Why
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import CondaEntry, PythonEntry
from lockgen.spec.rules.model import Rule
from lockgen.spec.targets import FLOOR_OF

_SYSTEMS = {
    "cuda": "a driver for CUDA",
    "compute_capability": "a GPU of compute capability",
    "macos": "macOS",
    "glibc": "glibc",
}
_REFUSALS = {
    Reason.TOO_NEW: "is newer than exclude-newer",
    Reason.REQUIRES_PYTHON: "needs Python {}",
    Reason.OTHER_PYTHON: "is not the spec's CPython {python}",
    Reason.NO_BUILD_FOR_PYTHON: "has no build for Python {python}",
    Reason.NO_WHEEL_TO_BUILD_WITH: "has no wheel, which a build requirement must have",
    Reason.BUILD_REQUIREMENTS: "has no wheel, and what builds it cannot be had as wheels: {}",
    Reason.PROJECT_NEEDS_COMPILER: "needs a compiler; if every machine has one, name it in allow-build",
    Reason.DYNAMIC_METADATA: "{}; or give its entry a `requires` list",
    Reason.DEFECT: "{}",
    Reason.WRONG_METADATA: "has metadata for another name or version than its file's",
    Reason.BAD_MARKER: 'has a marker that cannot be evaluated: "{}"',
    Reason.URL_REQUIREMENT: "needs {} from a URL, which the spec must name too",
    Reason.MISSING_EXTRA: 'has no extra "{}"',
    Reason.PRERELEASE: "is a pre-release, and nothing asks for one",
    Reason.YANKED: "is yanked, and only an exact pin takes a yanked file",
}


def asker(why: Why) -> str:
    if isinstance(why, PythonEntry | CondaEntry):
        return str(why.origin)
    if isinstance(why, AlignedWith):
        return f"the version on {why.target}"
    return f"rule {why.id}" if isinstance(why, Rule) else "lockgen"


def as_of_setting(moment: datetime.datetime) -> str:
    """Return the line of a spec whose `as-of` day ends at this moment."""
    return f"as-of = {(moment - datetime.timedelta(microseconds=1)).date()}"


def worded(need: AnyNeed, *, brief: bool = False) -> str:
    """A need as it follows a package's name."""
    optional = getattr(need, "optional", False)
    if isinstance(need, Need) and optional and str(need.specifier) == "<0":
        text = f"cannot go with {need.name}"
    else:
        text = f"{'works only with' if optional else 'needs'} {need}"
    if not isinstance(need.why, Rule):
        return text
    return f"{text} (rule {need.why.id}{'' if brief else f': {need.why.reason}'})"


def refused(refusal: Refusal, request: Request) -> str:
    """A refusal as it follows a package's name and version."""
    target, rule = request.target, refusal.rule
    key, floor = refusal.floor or ("", "")
    system, actual = _SYSTEMS.get(key), getattr(target, key, None)
    has = f'{target.name} has {key.replace("_", "-")} = "{actual}"' if actual else f"{target.name} has no CUDA"
    sdist = "its sdist needs a compiler" if refusal.needs_compiler else "no sdist"
    if rule:
        outright = f'is ruled out with cuda = "{target.cuda}"' if rule.target.gpu else "is ruled out"
        return f"{f'needs {system} {floor} or newer, and {has}' if floor else outright}: {rule.reason} (rule {rule.id})"
    if refusal.reason is Reason.AFTER_AS_OF and request.spec.as_of:
        return f"was released after {as_of_setting(request.spec.as_of)}"
    if refusal.reason is Reason.SYSTEM_TOO_OLD:
        return f"has wheels only for {system} {floor} or newer ({has}), and {sdist}"
    if refusal.reason is Reason.NO_WHEEL:
        return f"has no {target.platform} wheel{f' for Python {refusal.detail}' if refusal.detail else ''}, and {sdist}"
    return _REFUSALS[refusal.reason].format(refusal.detail, python=request.python_minor)


def is_about_gpu(refusal: Refusal | None) -> bool:
    if refusal is None or refusal.rule is None:
        return False
    return bool(refusal.rule.target.gpu or (refusal.floor and refusal.floor[0] in ("cuda", "compute_capability")))


def span(ascending: Iterable[str]) -> str:
    versions = list(dict.fromkeys(ascending))
    return " and ".join(versions) if len(versions) <= 2 else f"{versions[0]} to {versions[-1]}"


def _wanted(project: Project, need: AnyNeed | None) -> str:
    return f"{project.name} {need.specifier}".strip() if isinstance(need, Need) else project.name


def no_conda_provider(state: SolveState, project: Project, need: AnyNeed | None) -> str:
    platform, minor = state.request.target.platform, state.pythons.minor
    return f"no channel has {_wanted(project, need)} for {platform} and Python {minor}"


def no_release(state: SolveState, project: Project, need: AnyNeed | None) -> str:
    name, conda_names = project.name, state.pool.catalogue.owner
    versions = sorted({candidate.version for candidate in project.ranking.candidates if candidate.version})
    if not versions and name in conda_names:
        return f"no index has {name}, and conda's package of that name does not provide it"
    if not versions:
        near = did_you_mean(name, conda_names)
        return f"no index or channel has {name}" + (f"; {near}" if near else "")
    if not isinstance(need, Need):
        return f"no candidate of {name} fits"
    if need.source == "recipe":
        return f"no release of {_wanted(project, need)} has an sdist or a recipe to build from"
    if need.source == "conda":
        return no_conda_provider(state, project, need)
    if need.source:
        versions = sorted({candidate.version for candidate in project.listed.candidates if candidate.version})
    for clause in sorted(need.specifier, key=str):
        asked = parse_version(clause.version)
        if not asked or clause.operator != "==":
            continue
        if asked in versions and len(need.specifier) > 1:
            return f"the bounds on {name} exclude each other: {need.specifier}"
        if asked.local:
            if builds := [str(version) for version in versions if version.local and version.public == asked.public]:
                return f"there is no {name} {asked}; {asked.public} is spelt {listed(builds)}"
            return f"there is no {name} {asked}; a local version needs the find-links page that lists it"
        if not need.source:
            at = bisect(versions, asked)
            nearest = [str(version) for version in versions[max(0, at - 1) : at + 1]]
            return f"there is no {name} {asked}; the nearest {'are' if nearest[1:] else 'is'} {listed(nearest)}"
    where = " on an index" if need.source else ""
    there_is = f"; there is {span(map(str, versions))}" if versions else ""
    return f"there is no {_wanted(project, need)}{where}{there_is}"


def no_conda_package(state: SolveState, name: str, need: AnyNeed | None) -> str:
    target, names = state.request.target, state.pool.catalogue.owner
    if name.startswith("__"):
        key = FLOOR_OF.get(name, name)
        value = getattr(target, key) if name in FLOOR_OF else None
        key = key.replace("_", "-") if name in FLOOR_OF else key
        return f'{target.name} has {key} = "{value}"' if value else f"{target.name} has no {key}"
    if name not in names:
        near = did_you_mean(name, names) if isinstance(need and need.why, CondaEntry) else None
        return f"no channel has {name} for {target.platform}" + (f"; {near}" if near else "")
    builds = state.pool.everything(name)
    there_is = f"; there is {span(package.version for package in reversed(builds))}" if builds else ""
    channel = "the first channel with that name" if state.request.spec.channels[1:] else "the channel"
    return f"{channel} has no {need} for {target.platform}{there_is}"


def floor_in(name: str, need: AnyNeed | None) -> tuple[str, str] | None:
    """The setting, and the value of it, that would meet a need for a virtual package."""
    if name not in FLOOR_OF:
        return None
    if floor := re.search(r">=\s*(\d+)(?:\.(\d+))?", str(need)):
        return FLOOR_OF[name], f"{floor[1]}.{floor[2] or 0}"
    return ("cuda", "12.0") if name == "__cuda" else None
