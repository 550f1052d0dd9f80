"""A solution as a locked target.

Dependencies are read afresh from the real records and metadata, not taken from the solver's
encoding, so that the check before writing can catch a mistake in that encoding.
"""

from __future__ import annotations

import asyncio
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.locations import portable_location
from lockgen.base.names import name_in
from lockgen.lock.model import LockedPackage, LockedTarget, RuleBound
from lockgen.project.freshness import inputs_of, requested_of
from lockgen.project.rule_matches import matching_rules
from lockgen.solver.engine.graph import Edge, Node
from lockgen.solver.engine.needs import CondaNeed, Need
from lockgen.solver.engine.solution import Holder, Solution
from lockgen.solver.engine.terms import subject_of
from lockgen.sources.conda.package import CondaPackage, match_spec
from lockgen.sources.pypi.metadata import parse_requirement, python_bound
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.model import MAIN_GROUP
from lockgen.spec.rules.load import shipped_digest
from lockgen.spec.rules.model import Rule


async def locked_target(solution: Solution) -> LockedTarget:
    request = solution.request
    names = sorted(name for name, candidate in solution.chosen.items() if candidate.source == "pypi")
    conda = [solution.conda[name] for name in sorted(solution.conda)]
    groups = groups_of(solution)
    await _fetch_missing_hashes(solution)
    files = [await _conda_package(solution, package) for package in conda]
    files += [await _pip_package(solution, name) for name in names]
    files += [_recipe_package(solution, name) for name in solution.built]
    keys: list[CondaPackage | str] = [*conda, *names, *solution.built]
    packages = [
        file if groups.get(key, file.categories) == file.categories else replace(file, categories=groups[key])
        for key, file in zip(keys, files, strict=True)
    ]
    requested, requested_conda = requested_of(request.wanted)
    locked = LockedTarget(
        request.target,
        tuple(sorted(packages, key=lambda package: (package.manager, package.name))),
        requested=requested,
        requested_conda=requested_conda,
        inputs=inputs_of(request.spec, request.wanted),
        rule_bounds=_rule_bounds(solution, [None]),
    )
    from_rules = {
        name: value
        for finding in matching_rules(solution.state.reader.book, locked)
        for name, value in finding.rule.env
    }
    env = dict(sorted({**from_rules, **request.wanted.env}.items()))
    return replace(locked, env=env, shipped_rules=shipped_digest())


async def _fetch_missing_hashes(solution: Solution) -> None:
    """All at once, since each takes a download."""
    sources = solution.state.provider
    files = (candidate.file for candidate in solution.chosen.values() if candidate.kind in ("wheel", "sdist"))
    await asyncio.gather(
        *(
            sources.conda_hashes(package)
            for package in solution.conda.values()
            if not (package.sha256 and package.record.md5)
        ),
        *(sources.sha256(file) for file in files if file and not file.sha256),
    )


async def _conda_package(solution: Solution, package: CondaPackage) -> LockedPackage:
    md5, sha256 = await solution.state.provider.conda_hashes(package)
    provides = solution.state.provisions.read.get(package, {})
    own = [name for name in provides if name in solution.chosen and solution.chosen[name].conda_name == package.name]
    present = ChainMap[str, Any](solution.conda, solution.request.target.virtual_packages())
    depends = solution.conda_depends[package]
    by_rules = (need for need in solution.demands_of.get(package, ()) if isinstance(need, CondaNeed))
    return LockedPackage(
        package.name,
        package.version,
        "conda",
        portable_location(package.url, solution.request.spec.folder),
        sha256,
        md5,
        dependencies=merged_conda_bounds([*depends, *(need.spec for need in by_rules if not need.optional)]),
        provides={name: str(version or package.version) for name, version in provides.items()},
        constrains=tuple(sorted(spec for spec in package.record.constrains if name_in(spec) in present)),
        extras={key: added for name in own for key, added in _extras(solution, name).items()},
        rule_bounds=_rule_bounds(solution, [package, *(node for name in own for node in solution.nodes_of[name])]),
        stands_in_for=tuple(name for name in own if _lacks_wheel(solution, name)),
    )


def _recipe_package(solution: Solution, name: str) -> LockedPackage:
    offer = solution.state.projects[name].buildable.offers[solution.chosen[name]]
    needs = (need for provided in offer.metadata for need in _active(solution, provided, ""))
    return replace(
        offer.package,
        dependencies=merged_conda_bounds(["python", *offer.conda_depends]),
        requires=tuple(sorted({need.requirement for need in needs if need.name not in offer.metadata})),
        extras={key: added for provided in offer.metadata for key, added in _extras(solution, provided).items()},
        rule_bounds=_rule_bounds(
            solution, [node for provided in offer.metadata for node in solution.nodes_of[provided]]
        ),
    )


def _lacks_wheel(solution: Solution, name: str) -> bool:
    """Only for what no conda package needs: there the index's offer decided the source."""
    chosen = solution.chosen[name]
    named = any(entry.name == chosen.conda_name for entry in solution.request.wanted.conda_entries)
    asked_for = any(not need.optional for _, need in solution.demands_on(name))
    if named or not asked_for or chosen.conda_name in solution.needed_by_conda:
        return False
    return solution.state.projects[name].listed.wheel_at(chosen.version) is None


def merged_conda_bounds(specs: Iterable[str]) -> dict[str, str]:
    """The format has room for one bound on each name, and records often give two."""
    versions: dict[str, list[str]] = {}
    builds: dict[str, str] = {}
    for text in specs:
        name, spec = name_in(text), match_spec(text)
        bounds = versions.setdefault(name, [])
        if spec and spec.version not in (None, "*", *bounds):
            bounds.append(str(spec.version))
        # Two build patterns cannot be joined; the one with fewer wildcards says more.
        if spec and spec.build and spec.build != "*":
            builds[name] = min(builds.get(name, spec.build), spec.build, key=lambda build: build.count("*"))
    merged = {}
    for name, bounds in sorted(versions.items()):
        version = ",".join(f"({bound})" if "|" in bound and len(bounds) > 1 else bound for bound in bounds)
        merged[name] = f"{version or '*'} {builds[name]}" if name in builds else version
    return merged


async def _pip_package(solution: Solution, name: str) -> LockedPackage:
    candidate = solution.chosen[name]
    assert candidate.file
    metadata = solution.state.projects[name].metadata[candidate]
    folder = solution.request.spec.folder
    own = _active(solution, name, "")
    extras = _extras(solution, name)
    bounds: dict[str, SpecifierSet] = {}
    for need in [*own, *(need for extra in solution.extras.get(name, ()) for need in _active(solution, name, extra))]:
        if need.name != name:
            bounds[need.name] = bounds.get(need.name, SpecifierSet()) & need.specifier
    return LockedPackage(
        name,
        str(candidate.version),
        "pip",
        candidate.file.url if candidate.file.url.startswith("git+") else portable_location(candidate.file.url, folder),
        None if candidate.kind == "tree" else await solution.state.provider.sha256(candidate.file),
        editable=any(
            entry.direct.editable
            for entry in solution.request.wanted.python_entries
            if entry.name == name and entry.direct
        ),
        declared=direct.declared if (direct := solution.state.projects[name].direct) else None,
        dependencies={other: str(bound) or "*" for other, bound in sorted(bounds.items())},
        extras=extras,
        needs_extras=tuple(
            sorted({replace(need, specifier=SpecifierSet()).requirement for need in own if need.extras})
        ),
        requires_python=str(python_bound(metadata.requires_python)) or None,
        build_requires=tuple(
            replace(wheel, url=portable_location(wheel.url, folder))
            for wheel in solution.build_requirements.get(candidate, ())
        ),
        rule_bounds=_rule_bounds(solution, solution.nodes_of[name]),
    )


def _active(solution: Solution, name: str, extra: str) -> list[Need]:
    """The requirements that hold on the chosen Python: the package's own, or those that one extra adds."""
    candidate = solution.chosen[name]
    rules = solution.state.reader.book.matching(subject_of(name, candidate), extra or None)
    environment = marker_environment(solution.request.target, solution.conda["python"].version)

    def holds(requirement: Requirement, extra: str) -> bool:
        return requirement.marker is None or requirement.marker.evaluate({**environment, "extra": extra})

    requirements = map(parse_requirement, solution.state.projects[name].metadata[candidate].requires_with(extra))
    spec = solution.request.spec
    overrides = {entry.name: entry.specifier for entry in spec.overrides}
    return [
        Need(other, overrides.get(other, requirement.specifier), frozenset(map(canonicalize_name, requirement.extras)))
        for requirement in requirements
        if holds(requirement, extra) and not (extra and holds(requirement, ""))
        if (other := canonicalize_name(requirement.name)) not in spec.exclude
        if not any(rule.drops(other) for rule in rules)
    ]


def _extras(solution: Solution, name: str) -> dict[str, tuple[str, ...]]:
    return {
        f"{name}[{extra}]": tuple(sorted({need.requirement for need in _active(solution, name, extra)}))
        for extra in solution.extras.get(name, ())
    }


def _rule_bounds(solution: Solution, holders: Iterable[Holder]) -> tuple[RuleBound, ...]:
    bounds = {
        RuleBound(need.why.id, need.requirement, need.optional)
        for holder in holders
        for need in solution.demands_of.get(holder, ())
        if isinstance(need, Need) and isinstance(need.why, Rule)
        if not need.optional or need.name in solution.chosen
    }
    return tuple(sorted(bounds, key=lambda bound: (bound.rule, bound.requirement)))


def groups_of(solution: Solution) -> dict[CondaPackage | str, tuple[str, ...]]:
    """By conda build or distribution. What the main group has is always installed, so it is in no other."""
    roots: dict[str, list[Edge | CondaNeed]] = {}
    for need, edges in solution.graph.roots.items():
        roots.setdefault(getattr(need.why, "group", MAIN_GROUP), []).extend(edges)
    found: dict[CondaPackage | str, set[str]] = {}
    for group, pending in roots.items():
        seen: set[Node | CondaPackage] = set()
        while pending:
            edge = pending.pop()
            item = edge.node if isinstance(edge, Edge) else solution.conda.get(name_in(edge.spec))
            if edge.optional or item is None or item in seen:
                continue
            seen.add(item)
            if isinstance(item, CondaPackage):
                found.setdefault(item, set()).add(group)
                pending += [*map(CondaNeed, solution.conda_depends[item]), *solution.graph.conda_edges.get(item, ())]
            else:
                if item.project:
                    found.setdefault(item.project.name, set()).add(group)
                pending += item.options[solution.ranks[item]]
    return {item: (MAIN_GROUP,) if MAIN_GROUP in groups else tuple(sorted(groups)) for item, groups in found.items()}
