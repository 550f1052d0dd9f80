"""Saying that nothing matches a requirement, and what there is instead."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterable

from lockgen.base.wording import did_you_mean, listed
from lockgen.solver.engine.needs import AnyNeed, Need
from lockgen.solver.engine.project import Project
from lockgen.solver.engine.state import SolveState
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import CondaEntry
from lockgen.spec.targets import FLOOR_OF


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
    versions = sorted({each.version for each in project.ranking.candidates if each.version})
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
    for clause in need.specifier:
        asked = parse_version(clause.version)
        if asked and asked.local:
            if spellings := [str(each) for each in versions if each.public == asked.public]:
                return f"there is no {name} {asked}; {asked.public} is spelt {listed(spellings)}"
            return f"there is no {name} {asked}; a local version needs the find-links page that lists it"
        if asked and clause.operator == "==" and not need.source:
            at = bisect(versions, asked)
            nearest = [str(each) for each in versions[max(0, at - 1) : at + 1]]
            return f"there is no {name} {asked}; the nearest {'are' if nearest[1:] else 'is'} {listed(nearest)}"
    where = " on an index" if need.source else ""
    return f"there is no {_wanted(project, need)}{where}; there is {span(map(str, versions))}"


def no_conda_package(state: SolveState, name: str, need: AnyNeed | None) -> str:
    target, names = state.request.target, state.pool.catalogue.owner
    if name.startswith("__"):
        key = FLOOR_OF.get(name, name)
        value = getattr(target, key) if name in FLOOR_OF else None
        return f'{target.name} has {key} = "{value}"' if value else f"{target.name} has no {key}"
    if name not in names:
        near = did_you_mean(name, names) if isinstance(need and need.why, CondaEntry) else None
        return f"no channel has {name} for {target.platform}" + (f"; {near}" if near else "")
    builds = state.pool.everything(name)
    there_is = f"; there is {span(each.version for each in reversed(builds))}" if builds else ""
    channel = "the first channel with that name" if state.request.spec.channels[1:] else "the channel"
    return f"{channel} has no {need} for {target.platform}{there_is}"


def floor_in(name: str, need: AnyNeed | None) -> tuple[str, str] | None:
    """The setting, and the value of it, that would meet a need for a virtual package."""
    if name not in FLOOR_OF:
        return None
    if floor := re.search(r">=\s*(\d+)(?:\.(\d+))?", str(need)):
        return FLOOR_OF[name], f"{floor[1]}.{floor[2] or 0}"
    return ("cuda", "12.0") if name == "__cuda" else None
