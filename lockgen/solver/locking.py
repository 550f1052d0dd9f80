"""Turns a solution into a locked target.

Dependencies are read afresh from the real records and metadata, and not taken from the solver's encoding. So the check
that runs before a lock is written can catch a mistake in that encoding.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.locations import portable_location
from lockgen.base.names import MAIN_GROUP, name_in
from lockgen.base.secrets import without_credentials
from lockgen.declared.metadata import parse_requirement, python_bound
from lockgen.lock.model import BuildRequirement, Lock, LockedPackage, LockedTarget, RuleBound
from lockgen.project.records import record_spec
from lockgen.project.rule_matches import matching_rules
from lockgen.solver.engine import CondaNeed, Dependent, Edge, Need, Node, Solution, subject_of
from lockgen.solver.explain.day_effects import locked_days
from lockgen.solver.twins import without_twins
from lockgen.sources.conda.package import CondaPackage, match_spec
from lockgen.sources.fetcher import Fetcher
from lockgen.sources.pypi.pages import IndexFile
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.model import CondaEntry, PythonEntry
from lockgen.spec.rules.model import Rule


async def locked_target(solution: Solution, sources: Fetcher, earlier: Sequence[Lock] = ()) -> LockedTarget:
    """Return a solution as it is locked. `sources` supplies missing hashes, and `earlier` the addresses it knows."""
    request = solution.request
    await _fetch_missing_hashes(solution, sources)
    packages: dict[CondaPackage | str, LockedPackage] = {}
    for build in solution.conda.values():
        packages[build] = await _conda_package(solution, build, sources)
    for name, candidate in solution.chosen.items():
        if candidate.source == "pypi":
            packages[name] = await _pip_package(solution, name, sources, earlier)
    for name in solution.built:
        packages[name] = _recipe_package(solution, name)
    for key, groups in _groups(solution).items():
        if key in packages and groups != packages[key].categories:
            packages[key] = replace(packages[key], categories=groups)
    ordered = tuple(sorted(packages.values(), key=lambda package: (package.manager, package.name)))
    locked = LockedTarget(
        request.target, ordered, rule_bounds=_rule_bounds(solution, [None]), days=locked_days(solution)
    )
    locked = replace(locked, wheels_because_of=solution.state.wheels_because_of)
    locked = without_twins(locked, solution.view.rules, solution.view.own_distributions)
    locked = record_spec(request.spec, request.wanted, locked)
    env: dict[str, str] = {}
    for match in matching_rules(solution.view.rules, locked):
        env.update(match.rule.env)
    return replace(locked, env=dict(sorted({**env, **request.wanted.env}.items())))


async def _fetch_missing_hashes(solution: Solution, sources: Fetcher) -> None:
    """Fetch the hashes that indexes and channels do not list, all at once, since each takes a download."""
    builds = [package for package in solution.conda.values() if not (package.sha256 and package.record.md5)]
    files = [candidate.file for candidate in solution.chosen.values() if candidate.kind in ("wheel", "sdist")]
    await asyncio.gather(
        *map(sources.conda_hashes, builds), *(sources.sha256(file) for file in files if file and not file.sha256)
    )


async def _conda_package(solution: Solution, package: CondaPackage, sources: Fetcher) -> LockedPackage:
    md5, sha256 = await sources.conda_hashes(package)
    provides = solution.view.conda_contents.get(package, {})
    chosen = [name for name in provides if name in solution.chosen and solution.chosen[name].conda_name == package.name]
    nodes = [node for name in chosen for node in solution.nodes_of[name]]
    needs = solution.needs_of.get(package, ())
    from_rules = [need.spec for need in needs if isinstance(need, CondaNeed) and not need.optional]
    virtual = solution.request.target.virtual_packages()
    constrains = [
        spec for spec in package.record.constrains if name_in(spec) in solution.conda or name_in(spec) in virtual
    ]
    return LockedPackage(
        package.name,
        package.version,
        "conda",
        portable_location(package.url, solution.request.spec.folder),
        sha256,
        md5,
        dependencies=_merge_conda_bounds([*solution.conda_depends[package], *from_rules]),
        provides={name: str(version or package.version) for name, version in provides.items()},
        constrains=tuple(sorted(constrains)),
        extras=_extras(solution, chosen),
        rule_bounds=_rule_bounds(solution, [package, *nodes]),
        stands_in_for=tuple(name for name in chosen if _stands_in_for_a_wheel(solution, name)),
    )


def _stands_in_for_a_wheel(solution: Solution, name: str) -> bool:
    """Say whether a distribution comes from conda only because the target has no wheel of that version."""
    chosen = solution.chosen[name]
    is_conda_entry = any(entry.name == chosen.conda_name for entry in solution.request.wanted.conda_entries)
    is_asked_for = any(not need.optional for _, need in solution.needs_on(name))
    if is_conda_entry or not is_asked_for or chosen.conda_name in solution.needed_by_conda:
        return False
    return solution.view.projects[name].listed.wheel_at(chosen.version) is None


def _recipe_package(solution: Solution, name: str) -> LockedPackage:
    offer = solution.view.projects[name].buildable.offers[solution.chosen[name]]
    needs = [need for provided in offer.metadata for need in _requirements(solution, provided)]
    nodes = [node for provided in offer.metadata for node in solution.nodes_of[provided]]
    return replace(
        offer.package,
        dependencies=_merge_conda_bounds(["python", *offer.conda_depends]),
        requires=tuple(sorted({need.requirement for need in needs if need.name not in offer.metadata})),
        extras=_extras(solution, offer.metadata),
        rule_bounds=_rule_bounds(solution, nodes),
        needs_conda=_conda_needs(solution, nodes),
    )


def _merge_conda_bounds(specs: Iterable[str]) -> dict[str, str]:
    """Join the match specs for each name, since the format has room for only one and records often give two."""
    versions: dict[str, list[str]] = {}
    builds: dict[str, str] = {}
    for text in specs:
        name, spec = name_in(text), match_spec(text)
        bounds = versions.setdefault(name, [])
        if spec and spec.version not in (None, "*", *bounds):
            bounds.append(str(spec.version))
        # Two build patterns cannot be joined, so the one with fewer wildcards is kept.
        if spec and spec.build and spec.build != "*":
            builds[name] = min(builds.get(name, spec.build), spec.build, key=lambda build: build.count("*"))
    merged = {}
    for name, bounds in sorted(versions.items()):
        version = ",".join(f"({bound})" if "|" in bound and len(bounds) > 1 else bound for bound in bounds)
        merged[name] = f"{version or '*'} {builds[name]}" if name in builds else version
    return merged


async def _pip_package(solution: Solution, name: str, sources: Fetcher, earlier: Sequence[Lock]) -> LockedPackage:
    candidate, project = solution.chosen[name], solution.view.projects[name]
    assert candidate.file
    own = _requirements(solution, name)
    from_extras = [need for extra in solution.extras[name] for need in _requirements(solution, name, extra)]
    bounds: dict[str, SpecifierSet] = {}
    for need in (*own, *from_extras):
        if need.name != name:
            bounds[need.name] = bounds.get(need.name, SpecifierSet()) & need.specifier
    build_requires = []
    for tool, wheel in sorted(solution.build_environments.get(candidate, {}).items()):
        if wheel.file:
            address = _address(solution, wheel.file, earlier)
            build_requires.append(BuildRequirement(tool, str(wheel.version), address, await sources.sha256(wheel.file)))
    entries = [entry for entry in solution.request.wanted.python_entries if entry.name == name]
    return LockedPackage(
        name,
        str(candidate.version),
        "pip",
        _address(solution, candidate.file, earlier),
        None if candidate.kind == "tree" else await sources.sha256(candidate.file),
        editable=any(entry.direct.editable for entry in entries if entry.direct),
        declared=project.direct.declared if project.direct else None,
        dependencies={other: str(bound) or "*" for other, bound in sorted(bounds.items())},
        extras=_extras(solution, [name]),
        needs_extras=tuple(
            sorted({replace(need, specifier=SpecifierSet()).requirement for need in own if need.extras})
        ),
        requires_python=str(python_bound(project.metadata[candidate].requires_python)) or None,
        build_requires=tuple(build_requires),
        rule_bounds=_rule_bounds(solution, solution.nodes_of[name]),
        needs_conda=_conda_needs(solution, solution.nodes_of[name]),
    )


def _address(solution: Solution, file: IndexFile, earlier: Sequence[Lock]) -> str:
    """Return a file's address for the lock. One that was only guessed from a mirror gives way to an earlier lock's."""
    if file.url.startswith("git+"):
        return file.url
    if file.url_is_guessed and file.sha256:
        packages = (package for lock in earlier for locked in lock.targets for package in locked.packages)
        for package in packages:
            known = {package.sha256: package.url} | {wheel.sha256: wheel.url for wheel in package.build_requires}
            if file.sha256 in known:
                return without_credentials(known[file.sha256])
    return portable_location(file.url, solution.request.spec.folder)


def _requirements(solution: Solution, name: str, extra: str = "") -> list[Need]:
    """Return the requirements that hold on the chosen Python: a package's own, or those that one extra adds."""
    candidate, spec = solution.chosen[name], solution.request.spec
    rules = solution.view.rules.matching(subject_of(name, candidate), extra or None)
    environment = marker_environment(solution.request.target, solution.conda["python"].version)
    overrides = {entry.name: entry.specifier for entry in spec.overrides}

    def holds(requirement: Requirement, extra: str) -> bool:
        return requirement.marker is None or requirement.marker.evaluate({**environment, "extra": extra})

    needs = []
    for requirement in map(parse_requirement, solution.view.projects[name].metadata[candidate].requires_with(extra)):
        if not holds(requirement, extra) or (extra and holds(requirement, "")):
            continue
        other = canonicalize_name(requirement.name)
        if other not in spec.exclude and not any(rule.drops(other) for rule in rules):
            extras = frozenset(map(canonicalize_name, requirement.extras))
            needs.append(Need(other, overrides.get(other, requirement.specifier), extras))
    return needs


def _extras(solution: Solution, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the requirements that each extra in use adds, under keys such as "jax[cuda12]"."""
    found = {}
    for name in names:
        for extra in solution.extras.get(name, ()):
            added = {need.requirement for need in _requirements(solution, name, extra)}
            found[f"{name}[{extra}]"] = tuple(sorted(added))
    return found


def _rule_bounds(solution: Solution, dependents: Iterable[Dependent]) -> tuple[RuleBound, ...]:
    """Return what rules have added to these packages, apart from caps on what is not locked."""
    bounds = set()
    for dependent in dependents:
        for need in solution.needs_of.get(dependent, ()):
            if not isinstance(need, Need) or not isinstance(need.why, Rule):
                continue
            if not need.optional or need.name in solution.chosen:
                bounds.add(RuleBound(need.why.id, need.requirement, need.optional))
    return tuple(sorted(bounds, key=lambda bound: (bound.rule, bound.requirement)))


def _conda_needs(solution: Solution, nodes: Iterable[Node]) -> tuple[RuleBound, ...]:
    """Return the conda packages that rules make these distributions need."""
    needs = (need for node in nodes for need in solution.needs_of.get(node, ()) if isinstance(need, CondaNeed))
    return tuple(
        RuleBound(need.why.id, need.spec) for need in needs if isinstance(need.why, Rule) and not need.optional
    )


def _groups(solution: Solution) -> dict[CondaPackage | str, tuple[str, ...]]:
    """Return the groups that need each conda build or distribution. What the main group needs is in no other."""
    roots: dict[str, list[Edge | CondaNeed]] = {}
    for need, edges in solution.graph.roots.items():
        group = need.why.group if isinstance(need.why, PythonEntry | CondaEntry) else MAIN_GROUP
        roots.setdefault(group, []).extend(edges)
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
