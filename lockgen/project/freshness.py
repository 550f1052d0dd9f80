"""This module says whether a lock is current for its spec. It uses no network and no solver.

`stale_reasons` is the one answer for `check`, `install`, `run` and a `solve` that may have nothing to do. `Purpose`
shows the only ways in which those commands differ.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from lockgen.base.errors import CheckError, InputError, Problem
from lockgen.base.files import digest_of
from lockgen.base.locations import absolute_url, is_url, portable_location
from lockgen.base.names import MAIN_GROUP, UNKNOWN_VERSION, name_in
from lockgen.base.secrets import without_credentials
from lockgen.base.wording import command_line
from lockgen.lock.consistency import Contents, inconsistencies
from lockgen.lock.graph import LockedDependency, dependencies
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.lock.read import NewerFormatError, read_lock
from lockgen.project.records import has_valid_proof, inputs_of, record_spec
from lockgen.sources.conda.names import channel_url
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec, TargetSpec

# Every target has these conda packages, whether or not the spec asks for them. mamba installs wheels with that pip.
ALWAYS_LOCKED = ("python", "pip")
_MAX_REASONS_SHOWN = 10


class Cause(Enum):
    """These are the ways in which a lock can differ from what its spec asks for."""

    # Another tool wrote the lock.
    FOREIGN_LOCK = auto()
    # The spec has a target that the lock lacks, or the lock has a target that the spec lacks.
    UNSOLVED_TARGET = auto()
    REMOVED_TARGET = auto()
    # A setting differs from the one that the lock was solved with.
    CHANGED_SETTING = auto()
    # The locked packages do not meet an entry, or hold one that the spec no longer has.
    CHANGED_ENTRY = auto()
    # A local project's requirements or a recipe changed.
    CHANGED_PROJECT = auto()
    # The lock holds something that no solve would have written.
    EDITED_LOCK = auto()
    # A conda package comes from an address that the spec does not name.
    FOREIGN_CHANNEL = auto()
    # The lock satisfies the spec, but a solve would write it differently: lockgen ships new rules, say.
    SOLVE_WOULD_CHANGE = auto()


class Purpose(Enum):
    """A command asks about a lock for one of these purposes. Each value is the set of causes that it ignores."""

    SOLVE = frozenset[Cause]()
    CHECK = frozenset({Cause.SOLVE_WOULD_CHANGE})
    # This is also for `run`. If the unsolved target is the one to be installed, `pick_target` refuses it.
    INSTALL = frozenset({Cause.SOLVE_WOULD_CHANGE, Cause.UNSOLVED_TARGET})


@dataclass(frozen=True)
class StaleReason:
    """This is one reason why a lock is not current."""

    cause: Cause
    text: str
    # The name of the target that it is about, if the text does not name one.
    target: str | None = None

    def __str__(self) -> str:
        return f"{self.target}: {self.text}" if self.target else self.text


def stale_reasons(spec: Spec, lock: Lock, purpose: Purpose) -> list[StaleReason]:
    """Return the reasons why a lock is not current for this purpose. The list is empty if it is current."""
    if not lock.by_lockgen:
        return [StaleReason(Cause.FOREIGN_LOCK, "the lock was not written by lockgen")]
    reasons = unsolved_targets(spec, lock)
    wanted_by_name = {wanted.target.name: wanted for wanted in spec.targets}
    for locked in lock.targets:
        name = locked.target.name
        if name in wanted_by_name:
            reasons += _target_reasons(spec, wanted_by_name[name], locked) or foreign_packages(spec, locked)
        else:
            reasons.append(StaleReason(Cause.REMOVED_TARGET, f"{name} is in the lock but not in the spec"))
    # These are looked for last and only when they count, because that hashes every local file in the lock.
    if not reasons and Cause.SOLVE_WOULD_CHANGE not in purpose.value:
        reasons = [StaleReason(Cause.SOLVE_WOULD_CHANGE, text) for text in _changes_a_solve_would_make(spec, lock)]
    return [reason for reason in reasons if reason.cause not in purpose.value]


def stale_error(spec: Spec, lock_path: Path, reasons: Sequence[StaleReason]) -> CheckError:
    """Return the error with which a command refuses a lock for these reasons."""
    lines = [str(reason) for reason in reasons[:_MAX_REASONS_SHOWN]]
    if len(reasons) > len(lines):
        lines.append(f"and {len(reasons) - len(lines)} more")
    return CheckError([Problem(f"{lock_path} no longer satisfies {spec.title}", tuple(lines), (solve_hint(spec),))])


def solve_hint(spec: Spec) -> str:
    """Return the hint that tells the user to solve a spec."""
    return f"run `{command_line('solve', spec.path)}`"


def require_current(spec: Spec) -> None:
    """Raise a CheckError unless the spec has a lock that satisfies it, as `lockgen check` does."""
    try:
        lock = lock_of(spec)
    except NewerFormatError:
        raise
    except InputError as error:
        # For `check`, a damaged lock is the result that was asked about, and not bad input.
        problems = error.problems
        if len(earlier_locks(spec, replacing=True)) > 1:
            hint = f"{solve_hint(spec)}, which keeps both sides' versions where they fit"
            problems = tuple(problem._replace(hints=(hint,)) for problem in problems)
        raise CheckError(problems) from error
    reasons = stale_reasons(spec, lock, Purpose.CHECK)
    if reasons:
        raise stale_error(spec, spec.lock_path, reasons)


def lock_of(spec: Spec) -> Lock:
    """Read a spec's lock, whether or not it is current. Raise a CheckError if there is none."""
    if not spec.lock_path.exists():
        raise CheckError(f"{spec.title} has no lock yet", hint=solve_hint(spec))
    return read_lock(spec.lock_path)


def earlier_locks(spec: Spec, *, replacing: bool = False) -> list[Lock]:
    """Return the locks that a solve starts from: the spec's lock, both sides of a merge conflict in it, or none.

    If the solve is `replacing` the whole lock, a damaged lock counts as none.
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


def unsolved_targets(spec: Spec, lock: Lock) -> list[StaleReason]:
    """Return a reason for each of the spec's targets that the lock lacks."""
    names = [wanted.target.name for wanted in spec.targets if not lock.target(wanted.target.name)]
    return [StaleReason(Cause.UNSOLVED_TARGET, "this target is not in the lock", name) for name in names]


def foreign_packages(spec: Spec, locked: LockedTarget) -> list[StaleReason]:
    """Return a reason for each conda package that lies neither in one of the spec's channels nor in `channel-files`."""

    def as_locked(url: str) -> str:
        return portable_location(url, spec.folder).rstrip("/")

    channels = {as_locked(channel_url(channel, spec.folder)) for channel in spec.channels}
    channels.update(as_locked(absolute_url(location, spec.folder)) for location in spec.channel_files)
    reasons = []
    for package in locked.packages:
        channel = package.url.rsplit("/", 2)[0]
        if package.kind == "conda" and channel not in channels:
            text = f"{package.name} is from {without_credentials(channel)}, which is not one of the spec's channels"
            reasons.append(StaleReason(Cause.FOREIGN_CHANNEL, text, locked.target.name))
    return reasons


def target_staleness(spec: Spec, wanted: TargetSpec, locked: LockedTarget) -> list[str]:
    """Return, in words, the reasons why one locked target does not satisfy the spec. A solve checks its result so."""
    return [reason.text for reason in _target_reasons(spec, wanted, locked)]


def _target_reasons(spec: Spec, wanted: TargetSpec, locked: LockedTarget) -> list[StaleReason]:
    wanted = _for_locked_python(wanted, locked)
    texts_by_cause = {
        Cause.CHANGED_SETTING: list(_changed_settings(spec, wanted, locked)),
        Cause.CHANGED_ENTRY: [*_unmet_entries(spec, wanted, locked), *_dropped_entries(wanted, locked)],
        Cause.CHANGED_PROJECT: [*_changed_projects(spec, wanted, locked), *_changed_recipes(spec, locked)],
        # The entries were compared with the spec above, so the lock's own copy of them is left out.
        Cause.EDITED_LOCK: inconsistencies(replace(locked, requested=(), requested_conda=())),
    }
    # A change of the spec also leaves packages that nothing needs. Listing those would only hide the cause.
    if not any(texts_by_cause.values()):
        texts_by_cause[Cause.EDITED_LOCK] = [*_misplaced_packages(locked), *_edited_variables(spec, wanted, locked)]
    reasons = []
    for cause, texts in texts_by_cause.items():
        reasons += [StaleReason(cause, text, locked.target.name) for text in texts]
    return reasons


def _for_locked_python(wanted: TargetSpec, locked: LockedTarget) -> TargetSpec:
    return wanted.for_python(minor_of(locked.python or "3.0"))


def _changed_settings(spec: Spec, wanted: TargetSpec, locked: LockedTarget) -> Iterator[str]:
    for key, value in vars(wanted.target).items():
        before = getattr(locked.target, key)
        if value != before:
            yield f"{key.replace('_', '-')} is {_as_toml(value)} in the spec, but {_as_toml(before)} in the lock"
    inputs = inputs_of(spec, wanted)
    for key in sorted({*inputs, *locked.inputs}):
        if inputs.get(key) != locked.inputs.get(key):
            yield f"the spec's {key} changed"
    if locked.python is None or not spec.python.contains(locked.python, prereleases=True):
        yield f"{spec.python_origin} needs Python {spec.python}, but {locked.python or 'none'} is locked"


def _as_toml(value: object) -> str:
    if value is None:
        return "absent"
    return str(value).lower() if isinstance(value, bool) else f'"{value}"'


def _unmet_entries(spec: Spec, wanted: TargetSpec, locked: LockedTarget) -> Iterator[str]:
    contents = Contents(locked)
    for entry in wanted.python_entries:
        yield from contents.unmet(str(entry), str(entry.origin))
        provider = locked.provider(entry.name)
        if provider and entry.source not in (None, provider.source):
            yield f'{entry.origin} needs {entry.name} from "{entry.source}", but {provider.file_name} is locked'
    for constraint in spec.constraints:
        yield from contents.unmet(str(constraint), str(constraint.origin), optional=True)
    for conda_entry in wanted.conda_entries:
        yield from contents.unmet_conda(str(conda_entry), str(conda_entry.origin))


def _dropped_entries(wanted: TargetSpec, locked: LockedTarget) -> Iterator[str]:
    """Yield a sentence for each package or extra that the spec named when it was solved, and no longer names."""
    dropped = set()
    for text in locked.requested:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            dropped.add(text)
        else:
            dropped.add(requirement.name)
            dropped.update(f"{requirement.name}[{extra}]" for extra in requirement.extras)
    for entry in wanted.python_entries:
        dropped.discard(entry.name)
        dropped.difference_update(f"{entry.name}[{extra}]" for extra in entry.extras)
    dropped_conda = set(map(name_in, locked.requested_conda)) - {entry.name for entry in wanted.conda_entries}
    for name in sorted(dropped | dropped_conda):
        yield f"{name} is locked, but the spec no longer names it"


def _changed_projects(spec: Spec, wanted: TargetSpec, locked: LockedTarget) -> Iterator[str]:
    for entry in {(entry.name, entry.direct): entry for entry in wanted.python_entries}.values():
        provider = locked.provider(entry.name)
        if provider and entry.direct and entry.direct.kind == "path":
            from lockgen.sources.direct.tree import declared_digests, read_folder

            folder, pyproject = spec.folder / entry.direct.location, spec.pyproject_of(entry.direct)
            name = read_folder(folder, pyproject).metadata.name
            if name not in ("", entry.name):
                yield f"the project in {entry.direct.location} is now called {name}"
            elif (provider.declared or "") not in declared_digests(folder, entry.direct.requires, pyproject):
                yield f"the requirements of the project in {entry.direct.location} changed"


def _changed_recipes(spec: Spec, locked: LockedTarget) -> Iterator[str]:
    """Yield a sentence for each locked recipe that is not the one that the spec would use now."""
    built = locked.recipes
    if not built:
        return
    from lockgen.recipe.pinned import GENERATED, PinnedRecipe, describe_origin
    from lockgen.recipe.written import recipe_for, written_recipes

    recipes = written_recipes(spec)
    for package in built:
        try:
            pinned = PinnedRecipe.of(package)
            name = pinned.distribution
            recipe = recipe_for(recipes, name, package.version)
            origin = recipe.origin if recipe else GENERATED
            if origin != pinned.origin:
                before, now = describe_origin(pinned.origin), describe_origin(origin)
                yield f"{name} is locked with {before}, but would now use {now}"
            elif spec.recipes.options_of(name) != pinned.options:
                yield f"the spec's recipes.{name} changed"
            elif not pinned.is_unchanged(recipe, spec.folder):
                yield f"{describe_origin(origin)} for {name}, or a patch or local source of it, changed"
        except InputError as error:
            yield from (problem.message for problem in error.problems)


def _misplaced_packages(locked: LockedTarget) -> Iterator[str]:
    """Yield a sentence for each package that is missing, that nothing needs, or that is in the wrong group."""
    for name in ALWAYS_LOCKED:
        if not locked.conda_package(name):
            yield f"the conda package {name} is not locked"
    edges = [edge for edge in dependencies(locked) if not edge.optional]
    for package in _unneeded_packages(locked, edges):
        yield f"{package.name} {package.version} is locked, but nothing needs it"
    yield from dict.fromkeys(_dependencies_outside_group(edges))


def _unneeded_packages(locked: LockedTarget, edges: list[LockedDependency]) -> list[LockedPackage]:
    # The key is the URL of the dependent package, or None for the spec itself.
    needed_by: dict[str | None, list[LockedPackage]] = {}
    for edge in edges:
        needed_by.setdefault(edge.holder.url if edge.holder else None, []).append(edge.package)
    pending = [*needed_by.get(None, ()), *filter(None, map(locked.conda_package, ALWAYS_LOCKED))]
    reached = set()
    provided: set[str] = set()
    while pending:
        package = pending.pop()
        if (package.manager, package.name) not in reached:
            reached.add((package.manager, package.name))
            provided.update(package.distributions)
            pending += needed_by.get(package.url, ())
    unreached = [package for package in locked.packages if (package.manager, package.name) not in reached]
    # If two conda packages provide one distribution, a requirement leads to only one of them, but both are needed.
    return [package for package in unreached if provided.isdisjoint(package.distributions)]


def _dependencies_outside_group(edges: list[LockedDependency]) -> Iterator[str]:
    for edge in edges:
        dependent, package = edge.holder, edge.package
        if dependent is None or edge.rule or MAIN_GROUP in package.categories:
            continue
        # One group may ask for an extra of a package that another group has without that extra.
        from_extras: set[str] = set()
        for requirements in dependent.extras.values():
            from_extras.update(map(name_in, requirements))
        if from_extras.isdisjoint(package.distributions):
            for group in sorted(set(dependent.categories) - set(package.categories)):
                yield f"{dependent.name} needs {package.name}, which is not in its group {group}"


def _edited_variables(spec: Spec, wanted: TargetSpec, locked: LockedTarget) -> Iterator[str]:
    for name, value in wanted.env.items():
        # Their reprs also tell a value that is expanded from the same text that is not.
        if repr(locked.env.get(name)) != repr(value):
            yield f"the variable {name} is not as the spec has it"
    others = [(name, value) for name, value in locked.env.items() if name not in wanted.env]
    if not others:
        return
    from lockgen.project.rule_matches import matching_rules
    from lockgen.spec.rules.book import RuleBook

    from_rules: set[tuple[str, str]] = set()
    for match in matching_rules(RuleBook(spec, wanted), locked):
        from_rules.update(match.rule.env)
    for name, value in others:
        if (name, value) not in from_rules:
            yield f"the lock sets the variable {name}, which neither the spec nor a rule asks for"


def _changes_a_solve_would_make(spec: Spec, lock: Lock) -> Iterator[str]:
    """Yield why a solve, which keeps every pin that fits, would change a lock that satisfies the spec."""
    if (lock.name, lock.source, lock.channels) != (spec.name, spec.path.name, spec.channels) or (
        lock.environment != spec.environment
    ):
        yield "the lock's name or its list of channels is not the spec's"
    for locked in lock.targets:
        (wanted,) = spec.select([locked.target.name])
        wanted = _for_locked_python(wanted, locked)
        expected = record_spec(spec, wanted, locked)
        if expected.shipped_rules != locked.shipped_rules:
            yield "lockgen ships other rules than when the lock was solved"
        elif replace(expected, cutoff=locked.cutoff) != locked:
            yield "the spec's bounds or preferences changed"
        if locked.proof and not (locked.proof_inputs and has_valid_proof(spec, locked)):
            yield "the proof may no longer cover the spec's checks"
        for package in locked.packages:
            if _has_changed_on_disk(spec, wanted, package):
                yield f"{package.url} changed"


def _has_changed_on_disk(spec: Spec, wanted: TargetSpec, package: LockedPackage) -> bool:
    """Return whether a local file was replaced under its name, or a local project would be locked differently."""
    if is_url(package.url) or package.kind in ("git", "recipe"):
        return False
    path = spec.folder / package.url
    if package.kind != "path":
        return not path.is_file() or digest_of(path) != package.sha256
    from lockgen.sources.direct.tree import declared_digest, read_tree_of_entry
    from lockgen.sources.pypi.releases import parse_version

    entry = next((entry for entry in wanted.python_entries if entry.name == package.name and entry.direct), None)
    if entry is None or entry.direct is None:
        return True
    requires, may_build = entry.direct.requires, package.name in spec.allow_build
    pyproject = spec.pyproject_of(entry.direct)
    metadata = read_tree_of_entry(entry, path, pyproject, may_build=may_build)
    return (
        package.version != str(parse_version(metadata.version) or UNKNOWN_VERSION)
        or (metadata.native and not may_build)
        # The digest of an earlier release is valid, but covers fewer files.
        or package.declared != declared_digest(path, requires, pyproject)
    )
