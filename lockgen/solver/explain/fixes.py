"""Nearby changes to a spec that has no solution. Only those that were seen to solve are offered."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product, zip_longest

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.errors import LockgenError
from lockgen.base.settings import number_setting
from lockgen.base.wording import listed
from lockgen.solver.engine import Solution
from lockgen.solver.explain.failure import Failure
from lockgen.spec.model import CondaEntry, PythonEntry, Spec, TargetSpec
from lockgen.spec.targets import numbers

_LEAVE_OUT = "leave out"
_MOST_HINTS = 4
_OTHER_PYTHONS = 4
_LONGEST_CHAIN = 20
_SYSTEMS = ("macos", "glibc")
# For a target that has no CUDA yet, only what is newer than this is suggested.
_OLDEST_NEW_DRIVER = "11.99"
_CUDA_STEPS = ("11.8", "12.0", "13.0")

Entry = PythonEntry | CondaEntry
# Solves some targets of a spec for a Python minor version; None if any of them fails.
Trial = Callable[[Spec, Sequence[TargetSpec], str], Awaitable[list[Solution] | None]]
# The first target's failure for a Python minor version; None if all solve.
Diagnose = Callable[[Spec, str], Awaitable[Failure | None]]


@dataclass(frozen=True)
class _Change:
    # Changes of one kind are alternatives: the first that works is enough.
    kind: object
    text: str
    spec: Spec
    python: str
    # The targets to prove it on; all of them if empty.
    only: tuple[str, ...] = ()
    shows: Entry | None = None
    # It drops the GPU, instead of finding a way to it.
    gives_up: bool = False


async def find_fixes(
    spec: Spec, python: str, minors: list[str], failures: list[Failure], trial: Trial, diagnose: Diagnose
) -> list[str]:
    per_failure = [list(_changes(spec, python, minors, failure, failures)) for failure in failures]
    per_failure = per_failure or [list(_python_changes(spec, python, minors))]
    single = list({change.text: change for row in zip_longest(*per_failure) for change in row if change}.values())
    hints: dict[object, str] = {}
    # The last third is kept for a chain of changes.
    budget = number_setting("LOCKGEN_HINT_SECONDS", 60) * 2 / 3
    clock = asyncio.get_running_loop().time
    deadline = clock() + budget

    async def attempt(change: _Change) -> None:
        if change.kind in hints or len(hints) >= _MOST_HINTS + len(failures) - 1 or clock() >= deadline:
            return
        try:
            async with asyncio.timeout_at(min(deadline, clock() + budget / 2)):
                solutions = await trial(change.spec, change.spec.select(change.only), change.python)
        except (TimeoutError, LockgenError):
            return  # A hint is a courtesy: the failure stands without it.
        if solutions:
            built = sorted({name for solution in solutions for name in solution.fallbacks})
            where = listed(change.only) if change.only else "every target"
            hints[change.kind] = f"{change.text} solves on {where}{_chosen(change.shows, solutions)}" + (
                f", by building {listed(built)}" if built else ""
            )

    for change in single:
        if change.kind != _LEAVE_OUT:
            await attempt(change)
    # If nothing keeps what was asked for, try each change again together with another Python.
    for change in _with_other_pythons(single, minors) if hints.keys() <= _giving_up(single) else ():
        await attempt(change)
    for change in single:
        if change.kind == _LEAVE_OUT and not hints:
            await attempt(change)
    if failures and budget and not hints:
        with contextlib.suppress(TimeoutError, LockgenError):
            async with asyncio.timeout_at(deadline + budget / 2):
                return await _chain(spec, python, failures[0], diagnose)
    return list(hints.values())


async def _chain(spec: Spec, python: str, failure: Failure, diagnose: Diagnose) -> list[str]:
    """For a spec with several faults: mend the one at hand, and go on with whatever fails then."""
    steps: list[_Change] = []
    for _ in range(_LONGEST_CHAIN):
        floors = (
            change
            for change in _target_changes(spec, python, failure)
            if change.kind in [*product(change.only, _SYSTEMS)]
        )
        edits = (change for entry in failure.entries for change in _entry_changes(spec, python, entry, failure))
        options = [*floors, *sorted(edits, key=lambda change: change.kind == "twin")]
        change = next((change for change in options if all(change.text != step.text for step in steps)), None)
        if change is None and failure.entries:
            entry = failure.entries[0]
            change = _Change(entry, f"no {entry.name} at {entry.origin}", _with_entry(spec, entry, None), python)
            steps = [step for step in steps if not (step.shows and step.shows.origin == entry.origin)]
        if change is None:
            break
        steps.append(change)
        if not (further := await diagnose(change.spec, python)):
            texts = "; ".join(step.text for step in steps)
            return [f"these changes together solve on every target: {texts}"] if steps[1:] else []
        spec, failure = change.spec, further
    return []


def _giving_up(changes: list[_Change]) -> set[object]:
    return {change.kind for change in changes if change.gives_up}


def _with_other_pythons(changes: list[_Change], minors: list[str]) -> Iterator[_Change]:
    others = [change for change in changes if change.kind not in ("python", _LEAVE_OUT) and not change.gives_up]
    for pythons in zip(*(_python_changes(change.spec, change.python, minors) for change in others), strict=True):
        for change, python in zip(others, pythons, strict=True):
            text = f"{python.text} together with {change.text}"
            yield replace(change, kind="pair", text=text, spec=python.spec, python=python.python, only=())


def _chosen(entry: Entry | None, solutions: list[Solution]) -> str:
    if entry is None:
        return ""
    if isinstance(entry, CondaEntry):
        found = {solution.conda[entry.name].version for solution in solutions if entry.name in solution.conda}
    else:
        found = {str(version) for solution in solutions if (version := solution.version_of(entry.name))}
    return f", with {entry.name} {listed(sorted(found), 'or')}" if found else ""


def _changes(
    spec: Spec, python: str, minors: list[str], failure: Failure, failures: list[Failure]
) -> Iterator[_Change]:
    yield from _target_changes(spec, python, failure)
    for entry in failure.entries:
        yield from _entry_changes(spec, python, entry, failure)
    yield from _prerelease_changes(spec, python, failure)
    for rule in failure.rules:
        if rule.optional:
            rules = tuple(other for other in spec.rules if other is not rule)
            without = replace(spec, rules=rules, rules_off=(*spec.rules_off, rule.id))
            yield _Change(rule.id, f'[rules] off = ["{rule.id}"]', without, python)
    yield from _python_changes(spec, python, minors)
    for name, notice in failure.dormant.items():
        text = f'allow-build = ["{name}"]' + (f" ({notice.rstrip('.')})" if notice else "")
        yield _Change(
            "build", text, replace(spec, allow_build=spec.allow_build | {name}), python, (failure.target.name,)
        )
    if spec.exclude_newer:
        yield _Change("exclude-newer", "removing exclude-newer", replace(spec, exclude_newer=None), python)
    if spec.as_of:
        yield _Change("as-of", "removing as-of", replace(spec, as_of=None), python)
    for entry in failure.entries:
        if not entry.per_target and len(failures) < len(spec.targets) and entry not in spec.constraints:
            text = f"moving {entry.name} ({entry.origin}) into the tables of the other targets"
            failing = tuple(failure.target.name for failure in failures)
            yield _Change(_LEAVE_OUT, text, _with_entry(spec, entry, None), python, failing)


def _prerelease_changes(spec: Spec, python: str, failure: Failure) -> Iterator[_Change]:
    entries = {entry.name: entry for entry in failure.entries if isinstance(entry, PythonEntry)}
    for name, version in failure.prereleases.items():
        bound = SpecifierSet(f">={version}")
        if entry := entries.get(name):
            changed, where = _with_entry(spec, entry, replace(entry, specifier=bound)), f"at {entry.origin}"
        else:
            constraint = PythonEntry(name, bound, spec.python_origin)
            changed, where = replace(spec, constraints=(*spec.constraints, constraint)), "in [constraints]"
        yield _Change("pre-release", f'a pre-release, with {name} = "{bound}" {where},', changed, python)


def _python_changes(spec: Spec, python: str, minors: list[str]) -> Iterator[_Change]:
    nearest = sorted(minors, key=lambda minor: (abs(numbers(minor)[1] - numbers(python)[1]), -numbers(minor)[1]))
    for minor in [minor for minor in nearest if not spec.python.contains(f"{minor}.99")][:_OTHER_PYTHONS]:
        yield _Change("python", f'python = "{minor}"', replace(spec, python=SpecifierSet(f"=={minor}.*")), minor)


def _target_changes(spec: Spec, python: str, failure: Failure) -> Iterator[_Change]:
    (wanted,) = spec.select([failure.target.name])
    target = wanted.target
    floors = {key: list(values) for key, values in failure.floors.items()}
    about_gpu = any(rule.target.gpu for rule in failure.rules)
    if about_gpu or "cuda" in floors:
        floors.setdefault("cuda", []).extend(_CUDA_STEPS)

    def change(kind: str, text: str, **settings: str | bool) -> _Change:
        changed = replace(wanted, target=replace(target, **settings))  # type: ignore[arg-type]
        targets = tuple(changed if target_spec is wanted else target_spec for target_spec in spec.targets)
        text = text.replace("@", f"in [targets.{target.name}]")
        return _Change(
            (target.name, kind),
            text,
            replace(spec, targets=targets),
            python,
            (target.name,),
            gives_up=False in settings.values(),
        )

    for key, values in floors.items():
        current = getattr(target, key)
        if current is None and (not target.cuda if key == "compute_capability" else key != "cuda" or target.macos):
            continue
        for value in sorted(set(values), key=numbers):
            if numbers(value) > numbers(current or (_OLDEST_NEW_DRIVER if key == "cuda" else "0")):
                text = f'{key.replace("_", "-")} = "{value}" @'
                yield change(
                    key,
                    f"a newer driver, with {text}," if key == "cuda" and current else text,
                    **{key: value},
                )
    if about_gpu:
        yield change("require-gpu", "require-gpu = false @, which accepts CPU builds,", require_gpu=False)
    if target.metal:
        yield change("metal", "metal = false @", metal=False)


def _entry_changes(spec: Spec, python: str, entry: Entry, failure: Failure) -> Iterator[_Change]:
    def change(text: str, replacement: Entry) -> _Change:
        only = (failure.target.name,) if entry.per_target else ()
        return _Change(entry, f"{text} at {entry.origin}", _with_entry(spec, entry, replacement), python, only, entry)

    if isinstance(entry, CondaEntry):
        if entry.build:
            yield change(f"{entry.name} without its build", replace(entry, build=None))
        if entry.version != "*":
            yield change(f'{entry.name} = "*"', replace(entry, version="*", build=None))
        # Only where the index's package of that name is known to be the same thing.
        if entry.name in failure.same_on_index:
            either = PythonEntry(canonicalize_name(entry.name), SpecifierSet(), entry.origin)
            yield change(f'{either.name} = "*" in [dependencies], in place of the conda entry', either)
        return
    if entry.name in failure.conda_only:
        yield change(
            f'{entry.name} = "*" in [conda-dependencies], in place of the entry', CondaEntry(entry.name, entry.origin)
        )
    # Distributions that write the same module, such as tensorflow-cpu and tensorflow, stand in for each other.
    for rule in spec.rules:
        for twin in rule.package.names if rule.several and entry.name in rule.package.names else ():
            if twin != entry.name and entry.name in failure.without_binary:
                text = f"{entry.name} has no build that fits {failure.target.name}, but {twin} has: {twin} in its place"
                yield replace(change(text, replace(entry, name=twin)), kind="twin", shows=None)
    if entry.source and not (entry.direct or entry.index):
        yield change(f'{entry.name} without source = "{entry.source}"', replace(entry, source=None))
    for extra in sorted(entry.extras):
        yield change(f'{entry.name} without the extra "{extra}"', replace(entry, extras=entry.extras - {extra}))
    if entry.specifier:
        yield change(f'{entry.name} = "*"', replace(entry, specifier=SpecifierSet()))


def _with_entry(spec: Spec, old: Entry, new: Entry | None) -> Spec:
    def swapped(wanted: TargetSpec) -> TargetSpec:
        entries = [new if entry == old else entry for entry in (*wanted.python_entries, *wanted.conda_entries)]
        return replace(
            wanted,
            python_entries=tuple(entry for entry in entries if isinstance(entry, PythonEntry)),
            conda_entries=tuple(entry for entry in entries if isinstance(entry, CondaEntry)),
        )

    constraints = tuple(entry for entry in spec.constraints if entry != old)
    return replace(spec, targets=tuple(map(swapped, spec.targets)), constraints=constraints)
