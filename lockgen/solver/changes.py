"""The changes to a spec that might fix a failure, each with the words that describe it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.wording import listed
from lockgen.solver.explain.failure import Failure
from lockgen.spec.model import CondaEntry, PythonEntry, Spec, TargetSpec
from lockgen.spec.rules.load import learnt_path
from lockgen.spec.rules.model import Rule
from lockgen.spec.targets import numbers

_OTHER_PYTHONS = 4
# A target that has no CUDA yet is only offered a version above this.
_OLDEST_NEW_DRIVER = "11.99"
_CUDA_STEPS = ("11.8", "12.0", "13.0")

Entry = PythonEntry | CondaEntry


class Kind(IntEnum):
    """What a change does. `relax` uses the kinds up to `DROP`, and tries them in this order."""

    # Raise the target's oldest macOS or glibc.
    SYSTEM = auto()
    # Lift an entry's bound on the version, or a conda entry's build string.
    BOUND = auto()
    # Let an entry come from any source, or move it between conda's table and the others.
    SOURCE = auto()
    # Let a distribution be compiled. The spec stays as it is.
    COMPILE = auto()
    # Go without one of an entry's extras.
    EXTRA = auto()
    # Replace a distribution by another that installs the same module.
    TWIN = auto()
    # Remove an entry.
    DROP = auto()
    DRIVER = auto()
    NO_GPU = auto()
    PYTHON = auto()
    PRERELEASE = auto()
    RULE = auto()
    ALLOW_BUILD = auto()
    DATE = auto()


@dataclass(frozen=True)
class Change:
    """One edit of a spec. Several can be applied one after another, in any selection."""

    kind: Kind
    text: str
    # The package, rule or setting that is changed.
    subject: str = ""
    # The entry that is changed, and what it becomes.
    entry: Entry | None = None
    replacement: Entry | None = None
    # The targets that it concerns. If this is empty, it concerns all of them.
    targets: tuple[str, ...] = ()
    # The new value of a setting.
    value: str | bool = ""


def apply_changes(spec: Spec, changes: Iterable[Change]) -> Spec:
    """Return the spec with all of these changes."""
    for change in changes:
        spec = _apply(spec, change)
    return spec


def _apply(spec: Spec, change: Change) -> Spec:
    if change.entry:
        return _with_changed_entry(spec, change)
    match change.kind:
        case Kind.SYSTEM | Kind.DRIVER | Kind.NO_GPU:
            setting: dict[str, Any] = {change.subject: change.value}
            targets = []
            for wanted in spec.targets:
                is_meant = wanted.target.name in change.targets
                targets.append(replace(wanted, target=replace(wanted.target, **setting)) if is_meant else wanted)
            return replace(spec, targets=tuple(targets))
        case Kind.PYTHON:
            return replace(spec, python=SpecifierSet(f"=={change.value}.*"))
        case Kind.PRERELEASE:
            constraint = PythonEntry(change.subject, SpecifierSet(str(change.value)), spec.python_origin)
            return replace(spec, constraints=(*spec.constraints, constraint))
        case Kind.RULE:
            others = tuple(rule for rule in spec.rules if rule.id != change.subject)
            return replace(spec, rules=others, rules_off=(*spec.rules_off, change.subject))
        case Kind.ALLOW_BUILD:
            return replace(spec, allow_build=spec.allow_build | {change.subject})
        case Kind.DATE:
            return replace(spec, exclude_newer=None)
    return spec


def is_same_entry(first: Entry, second: Entry) -> bool:
    """Say whether two entries stand for one line of the spec, though a change may have edited either."""
    return (first.name, first.origin) == (second.name, second.origin)


def _edited(entry: Entry, change: Change) -> Entry | None:
    """Return an entry with the fields in which a change's replacement differs. Earlier changes to other fields stay."""
    old, new = change.entry, change.replacement
    if old is None or type(entry) is not type(old) or not is_same_entry(entry, old):
        return entry
    if new is None or type(new) is not type(old):
        return new
    fields = {key: value for key, value in vars(new).items() if value != getattr(old, key)}
    if isinstance(entry, PythonEntry) and "extras" in fields:
        fields["extras"] &= entry.extras
    return replace(entry, **fields)


def _with_changed_entry(spec: Spec, change: Change) -> Spec:
    only = change.targets if change.kind is Kind.DROP else ()

    def edited(entries: Iterable[Entry]) -> list[Entry | None]:
        return [_edited(entry, change) for entry in entries]

    def edit_target(wanted: TargetSpec) -> TargetSpec:
        if only and wanted.target.name not in only:
            return wanted
        entries = edited(wanted.entries)
        return replace(
            wanted,
            python_entries=tuple(entry for entry in entries if isinstance(entry, PythonEntry)),
            conda_entries=tuple(entry for entry in entries if isinstance(entry, CondaEntry)),
        )

    constraints = tuple(entry for entry in edited(spec.constraints) if isinstance(entry, PythonEntry))
    return replace(spec, targets=tuple(map(edit_target, spec.targets)), constraints=constraints)


def _entry_change(kind: Kind, text: str, entry: Entry, replacement: Entry) -> Change:
    return Change(kind, f"{text} at {entry.origin}", entry.name, entry, replacement)


def bound_change(entry: Entry, bound: str = "*") -> Change:
    """Return the change that gives an entry another bound on its version."""
    text = f'{entry.name} = "{bound}"'
    if isinstance(entry, CondaEntry):
        return _entry_change(Kind.BOUND, text, entry, replace(entry, version=bound, build=None))
    specifier = SpecifierSet("" if bound == "*" else bound)
    return _entry_change(Kind.BOUND, text, entry, replace(entry, specifier=specifier))


def drop_change(entry: Entry, targets: tuple[str, ...] = ()) -> Change:
    """Return the change that removes an entry from these targets, or from all of them."""
    text = f"no {entry.name} at {entry.origin}" + (f" on {listed(targets)}" if targets else "")
    return Change(Kind.DROP, text, entry.name, entry, targets=targets)


def compile_change(name: str) -> Change:
    """Return the change that lets a distribution be compiled where no binary fits."""
    return Change(Kind.COMPILE, f"building {name}", name)


def entry_changes(spec: Spec, entry: Entry, failure: Failure) -> Iterator[Change]:
    """Yield the ways to loosen or replace an entry that takes part in a failure."""
    if isinstance(entry, CondaEntry):
        yield from _conda_entry_changes(entry, failure)
        return
    name = entry.name
    if name in failure.conda_only:
        text = f'{name} = "*" in [conda-dependencies], in place of the entry'
        yield _entry_change(Kind.SOURCE, text, entry, CondaEntry(name, entry.origin, group=entry.group))
    if name in failure.without_binary:
        yield from (_twin_change(entry, twin, failure) for twin in _twins_of(spec, name))
    if entry.source and not (entry.direct or entry.index):
        text = f'{name} without source = "{entry.source}"'
        yield _entry_change(Kind.SOURCE, text, entry, replace(entry, source=None))
    yield from (_extra_change(entry, extra) for extra in sorted(entry.extras))
    if entry.specifier:
        yield bound_change(entry)


def _conda_entry_changes(entry: CondaEntry, failure: Failure) -> Iterator[Change]:
    if entry.build:
        yield _entry_change(Kind.BOUND, f"{entry.name} without its build", entry, replace(entry, build=None))
    if entry.version != "*":
        yield bound_change(entry)
    # The index's package of the same name may be a stranger's, unless conda's is known to provide that distribution.
    if entry.name in failure.same_on_index:
        either = PythonEntry(canonicalize_name(entry.name), SpecifierSet(), entry.origin, group=entry.group)
        text = f'{either.name} = "*" in [dependencies], in place of the conda entry'
        yield _entry_change(Kind.SOURCE, text, entry, either)


def _twins_of(spec: Spec, name: str) -> list[str]:
    """Return the distributions that install the same module, as tensorflow does for tensorflow-cpu."""
    families = [rule.package.names for rule in spec.rules if rule.keep_one and name in rule.package.names]
    return list(dict.fromkeys(twin for family in families for twin in family if twin != name))


def _twin_change(entry: PythonEntry, twin: str, failure: Failure) -> Change:
    text = f"{entry.name} has no build that fits {failure.target.name}, but {twin} has: {twin} in its place"
    return _entry_change(Kind.TWIN, text, entry, replace(entry, name=twin))


def _extra_change(entry: PythonEntry, extra: str) -> Change:
    text = f'{entry.name} without the extra "{extra}"'
    return _entry_change(Kind.EXTRA, text, entry, replace(entry, extras=entry.extras - {extra}))


def target_changes(failure: Failure) -> Iterator[Change]:
    """Yield the changes to the settings of the target that failed. The values of each setting come lowest first."""
    target = failure.target
    floors = {key: set(values) for key, values in failure.floors.items()}
    is_about_gpu = any(rule.target.gpu for rule in failure.rules)
    if is_about_gpu or "cuda" in floors:
        floors.setdefault("cuda", set()).update(_CUDA_STEPS)
    for key, values in floors.items():
        current = getattr(target, key)
        # Only CUDA's settings can be added to a target: `cuda` on Linux, and the GPU's age where there is CUDA.
        can_be_added = (key == "cuda" and not target.macos) or (key == "compute_capability" and target.cuda)
        if current is None and not can_be_added:
            continue
        lowest = current or (_OLDEST_NEW_DRIVER if key == "cuda" else "0")
        for value in sorted(values, key=numbers):
            if numbers(value) > numbers(lowest):
                text = f'{key.replace("_", "-")} = "{value}" in [targets.{target.name}]'
                if key == "cuda" and current:
                    text = f"a newer driver, with {text},"
                kind = Kind.SYSTEM if key in ("macos", "glibc") else Kind.DRIVER
                yield _setting_change(kind, text, target.name, key, value)
    if is_about_gpu:
        text = f"require-gpu = false in [targets.{target.name}], which accepts CPU builds,"
        yield _setting_change(Kind.NO_GPU, text, target.name, "require_gpu", False)
    if target.metal:
        yield _setting_change(Kind.NO_GPU, f"metal = false in [targets.{target.name}]", target.name, "metal", False)


def _setting_change(kind: Kind, text: str, target_name: str, key: str, value: str | bool) -> Change:
    return Change(kind, text, key, targets=(target_name,), value=value)


def python_changes(spec: Spec, current: str, minors: list[str]) -> list[Change]:
    """Return changes to the few Pythons outside the spec's range that are nearest to the current one."""

    def distance(minor: str) -> tuple[int, int]:
        return abs(numbers(minor)[1] - numbers(current)[1]), -numbers(minor)[1]

    outside = [minor for minor in minors if not spec.python.contains(f"{minor}.99")]
    return [
        Change(Kind.PYTHON, f'python = "{minor}"', value=minor)
        for minor in sorted(outside, key=distance)[:_OTHER_PYTHONS]
    ]


def prerelease_change(name: str, version: str, failure: Failure) -> Change:
    """Return the change that asks for a pre-release, in the package's entry or else in a new constraint."""
    bound = SpecifierSet(f">={version}")
    entry = next((entry for entry in failure.entries if isinstance(entry, PythonEntry) and entry.name == name), None)
    where = f"at {entry.origin}" if entry else "in [constraints]"
    return Change(
        Kind.PRERELEASE,
        f'a pre-release, with {name} = "{bound}" {where},',
        name,
        entry,
        entry and replace(entry, specifier=bound),
        value=str(bound),
    )


def rule_change(spec: Spec, rule: Rule) -> Change:
    """Return the change that switches a rule off or, if `--prove` learnt the rule, deletes it."""
    text = f'[rules] off = ["{rule.id}"]'
    if rule.learnt:
        check = rule.learnt.check_in_words
        text = f"deleting the rule {rule.id} from {learnt_path(spec.path)}, if {check} now passes without it,"
    return Change(Kind.RULE, text, rule.id)


def allow_build_change(name: str, notice: str, target_name: str) -> Change:
    """Return the change that opts in to a package's recipe. `notice` is the recipe's warning."""
    text = f'allow-build = ["{name}"]' + (f" ({notice.rstrip('.')})" if notice else "")
    return Change(Kind.ALLOW_BUILD, text, name, targets=(target_name,))


def date_changes(spec: Spec) -> Iterator[Change]:
    """Yield the change that removes the spec's limit on dates, if it has one."""
    if spec.exclude_newer:
        yield Change(Kind.DATE, "removing exclude-newer", "exclude_newer")
