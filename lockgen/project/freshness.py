"""Does a lock still answer its spec? No network and no solve."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from lockgen.base.errors import CheckError, InputError, Problem
from lockgen.base.files import digest_of
from lockgen.base.locations import is_url, portable_location, without_credentials
from lockgen.base.names import name_in
from lockgen.base.variables import Expanded
from lockgen.base.wording import command_line
from lockgen.lock.consistency import Contents, inconsistencies
from lockgen.lock.graph import Dependency, dependencies
from lockgen.lock.model import UNKNOWN_VERSION, Lock, LockedPackage, LockedTarget
from lockgen.lock.read import NewerFormatError, read_lock
from lockgen.sources.conda.names import channel_url
from lockgen.spec.interpreter import minor_of
from lockgen.spec.load import load_spec
from lockgen.spec.model import MAIN_GROUP, PythonEntry, Spec, TargetSpec
from lockgen.spec.rules.load import shipped_digest, shipped_rules


def inputs_of(spec: Spec, wanted: TargetSpec) -> dict[str, str]:
    """The settings whose effect cannot be read off the locked packages, each as a short digest."""
    shipped = {rule.id: rule for rule in shipped_rules()}
    own_rules = [rule for rule in spec.rules if (other := shipped.get(rule.id)) is not rule and other != rule]
    grouped = any(entry.group != MAIN_GROUP for entry in wanted.entries)
    settings = {
        "channels": [
            *spec.channels,
            *sorted(f"{entry.name} {entry.channel}" for entry in wanted.conda_entries if entry.channel),
        ],
        "indexes": list(map(str, spec.indexes)),
        "find-links": list(spec.find_links),
        "exclude-newer": [str(spec.exclude_newer.timestamp())] if spec.exclude_newer else [],
        "as-of": [str(spec.as_of.timestamp())] if spec.as_of else [],
        "rules": [*spec.rules_off, *sorted(rule.digest for rule in own_rules)],
        "prefer": ["conda-first"] * spec.conda_first,
        "overrides": [str(override) for override in spec.overrides],
        "exclude": sorted(spec.exclude),
        "groups": sorted(f"{entry.group} {entry.name}" for entry in wanted.entries) if grouped else [],
        "sources": sorted(
            {
                f"{entry.name} {entry.direct or entry.index}"
                for entry in wanted.python_entries
                if entry.direct or entry.index
            }
        ),
        "env": sorted(f"{name}{'$' * isinstance(value, Expanded)}={value}" for name, value in wanted.env.items()),
    }
    return {key: hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12] for key, parts in settings.items() if parts}


def requested_of(wanted: TargetSpec) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The entries as a lock records them: requirements, and conda match specs."""
    python = {str(entry).replace(" ", "") for entry in wanted.python_entries}
    return tuple(sorted(python)), tuple(sorted(set(map(str, wanted.conda_entries))))


def lock_of(spec: Spec) -> Lock:
    if not spec.lock_path.exists():
        raise CheckError(f"{spec.path} has no lock yet", hint=f"run: {command_line('solve', spec.path)}")
    return read_lock(spec.lock_path)


def earlier_locks(spec: Spec, *, replacing: bool = False) -> list[Lock]:
    """What a solve starts from: the spec's lock, both sides of a merge conflict in it, or nothing.

    A damaged lock is no obstacle to a solve that is `replacing` all of it.
    """
    if not spec.lock_path.exists():
        return []
    from lockgen.lock.merge import read_sides

    try:
        return read_sides(spec.lock_path)
    except InputError as error:
        if replacing and not isinstance(error, NewerFormatError):
            return []
        raise


def require_fresh(path: Path) -> None:
    """Raise a CheckError unless the spec at this path is satisfied by its lock."""
    spec = load_spec(path)
    solve = f"run `{command_line('solve', path)}`"
    try:
        lock = lock_of(spec)
    except NewerFormatError:
        raise
    except InputError as error:
        # Here a damaged lock is the finding, not bad input.
        is_conflict = len(earlier_locks(spec, replacing=True)) > 1
        mend = (f"{solve}, which keeps both sides' versions where they fit",) if is_conflict else ()
        raise CheckError(replace(problem, hints=mend or problem.hints) for problem in error.problems) from error
    if reasons := staleness(spec, lock):
        raise CheckError([Problem(f"{spec.lock_path} no longer satisfies {path}", tuple(reasons), (solve,))])


def is_settled(spec: Spec, lock: Lock) -> bool:
    """Would a solve, which keeps every pin that fits, leave the lock as it is?"""
    if (lock.name, lock.source, lock.channels) != (spec.name, spec.path.name, spec.channels) or staleness(spec, lock):
        return False
    for wanted in spec.targets:
        locked = lock.target(wanted.target.name)
        assert locked
        requested = requested_of(wanted.for_python(minor_of(locked.python or "")))
        if (locked.shipped_rules, (locked.requested, locked.requested_conda)) != (shipped_digest(), requested):
            return False
        if not all(_is_unchanged(package, spec.folder) for package in locked.packages):
            return False
    return True


def _is_unchanged(package: LockedPackage, folder: Path) -> bool:
    """A file on this machine can be replaced under its name, and a local project can get another version."""
    if is_url(package.url) or package.kind in ("git", "recipe"):
        return True
    path = folder / package.url
    if package.kind == "path":
        from lockgen.sources.direct.tree import read_tree

        return package.version in (read_tree(path).version, UNKNOWN_VERSION)
    return path.is_file() and digest_of(path) == package.sha256


def staleness(spec: Spec, lock: Lock) -> list[str]:
    """Every reason why the lock does not satisfy the spec. Empty if it does."""
    if not lock.by_lockgen:
        return ["the lock was not written by lockgen"]
    reasons = [
        f"{locked.target.name} is in the lock but not in the spec"
        for locked in lock.targets
        if all(locked.target.name != wanted.target.name for wanted in spec.targets)
    ]
    for wanted in spec.targets:
        name = wanted.target.name
        locked = lock.target(name)
        found = target_staleness(spec, wanted, locked) if locked else ["this target is not in the lock"]
        found = found or list(_from_other_channels(spec, locked) if locked else ())
        reasons += [f"{name}: {reason}" for reason in found]
    return reasons


def target_staleness(spec: Spec, wanted: TargetSpec, locked: LockedTarget) -> list[str]:
    wanted = wanted.for_python(minor_of(locked.python or "3.0"))
    before = vars(locked.target)
    reasons = [
        f"{key.replace('_', '-')} is {_shown(value)} in the spec, but {_shown(before[key])} in the lock"
        for key, value in vars(wanted.target).items()
        if value != before[key]
    ]
    inputs = inputs_of(spec, wanted)
    reasons += [
        f"the spec's {key} changed"
        for key in sorted({*inputs, *locked.inputs})
        if inputs.get(key) != locked.inputs.get(key)
    ]
    if locked.python is None or not spec.python.contains(locked.python, prereleases=True):
        reasons.append(f"{spec.python_origin} needs Python {spec.python}, but {locked.python or 'none'} is locked")
    contents = Contents(locked)
    for entry in wanted.python_entries:
        reasons += contents.unmet(str(entry), str(entry.origin))
        if provider := locked.provider(entry.name):
            reasons += _wrong_source(spec, entry, provider)
    for package in locked.packages:
        if package.recipe:
            from lockgen.project.recipes import recipe_staleness

            reasons += recipe_staleness(spec, package)
    for constraint in spec.constraints:
        reasons += contents.unmet(str(constraint), str(constraint.origin), optional=True)
    for conda_entry in wanted.conda_entries:
        reasons += contents.unmet_conda(str(conda_entry), str(conda_entry.origin))
    reasons += [f"{name} is locked, but the spec no longer names it" for name in _dropped(wanted, locked)]
    reasons += inconsistencies(replace(locked, requested=(), requested_conda=()))
    return reasons or list(hand_edits(spec, wanted, locked))


def _wrong_source(spec: Spec, entry: PythonEntry, provider: LockedPackage) -> list[str]:
    if entry.source not in (None, provider.source):
        return [f'{entry.origin} needs {entry.name} from "{entry.source}", but {provider.file_name} is locked']
    if entry.direct and entry.direct.kind == "path":
        from lockgen.sources.direct.tree import declared_digest

        if declared_digest(spec.folder / entry.direct.location, entry.direct.requires) != provider.declared:
            return [f"the requirements of the project in {entry.direct.location} changed"]
    return []


def _dropped(wanted: TargetSpec, locked: LockedTarget) -> list[str]:
    named = {entry.name for entry in wanted.python_entries}
    named.update(f"{entry.name}[{extra}]" for entry in wanted.python_entries for extra in entry.extras)
    before = set()
    for text in locked.requested:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            before.add(text)
        else:
            before.update([requirement.name, *(f"{requirement.name}[{extra}]" for extra in requirement.extras)])
    conda = set(map(name_in, locked.requested_conda)) - {entry.name for entry in wanted.conda_entries}
    return sorted((before - named) | conda)


def _shown(value: object) -> str:
    return "absent" if value is None else str(value).lower() if isinstance(value, bool) else f'"{value}"'


# Every target has these, asked for or not: mamba installs wheels with the prefix's pip.
_ALWAYS = ("python", "pip")


def hand_edits(spec: Spec, wanted: TargetSpec, locked: LockedTarget) -> Iterator[str]:
    needs = [edge for edge in dependencies(locked) if not edge.optional]
    yield from (f"the conda package {name} is not locked" for name in _ALWAYS if not locked.conda_package(name))
    yield from (
        f"{package.name} {package.version} is locked, but nothing needs it" for package in _unneeded(locked, needs)
    )
    yield from dict.fromkeys(_split_groups(needs))
    for name, value in wanted.env.items():
        if repr(locked.env.get(name)) != repr(value):
            yield f"the variable {name} is not as the spec has it"
    if others := [(name, value) for name, value in locked.env.items() if name not in wanted.env]:
        from lockgen.project.rule_matches import matching_rules
        from lockgen.spec.rules.book import RuleBook

        from_rules = {pair for finding in matching_rules(RuleBook(spec, wanted), locked) for pair in finding.rule.env}
        unasked = (name for name, value in others if (name, value) not in from_rules)
        yield from (
            f"the lock sets the variable {name}, which neither the spec nor a rule asks for" for name in unasked
        )


def _from_other_channels(spec: Spec, locked: LockedTarget) -> Iterator[str]:
    channels = {
        portable_location(channel_url(channel, spec.folder), spec.folder).rstrip("/") for channel in spec.channels
    }
    for package in locked.packages:
        if package.kind == "conda" and (channel := package.url.rsplit("/", 2)[0]) not in channels:
            yield f"{package.name} is from {without_credentials(channel)}, which is not one of the spec's channels"


def _unneeded(locked: LockedTarget, needs: list[Dependency]) -> list[LockedPackage]:
    needed: dict[str | None, list[LockedPackage]] = {}
    for edge in needs:
        needed.setdefault(edge.holder.url if edge.holder else None, []).append(edge.package)
    pending = [*needed.get(None, ()), *filter(None, map(locked.conda_package, _ALWAYS))]
    reached = set()
    while pending:
        package = pending.pop()
        if (package.manager, package.name) not in reached:
            reached.add((package.manager, package.name))
            pending += needed.get(package.url, ())
    # Of two conda packages that provide one distribution, a requirement leads to only one.
    provided = {
        name
        for package in locked.packages
        if (package.manager, package.name) in reached
        for name in package.distributions
    }
    strays = (package for package in locked.packages if (package.manager, package.name) not in reached)
    return [package for package in strays if provided.isdisjoint(package.distributions)]


def _split_groups(needs: list[Dependency]) -> Iterator[str]:
    for edge in needs:
        holder, package = edge.holder, edge.package
        if holder is None or edge.rule or MAIN_GROUP in package.categories:
            continue
        # One group may ask for an extra of a package that another has without it.
        through_extras = {name_in(text) for added in holder.extras.values() for text in added}
        if through_extras.isdisjoint(package.distributions):
            for group in sorted(set(holder.categories) - set(package.categories)):
                yield f"{holder.name} needs {package.name}, which is not in its group {group}"
