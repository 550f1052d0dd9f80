"""This module decides what a lock records about its spec, so that a later command can tell what has changed.

Changing the text behind a digest in `inputs_of` would make every stored lock stale.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lockgen.base.names import MAIN_GROUP
from lockgen.base.variables import Expanded
from lockgen.lock.model import Lock, LockedTarget
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.rules.load import shipped_digest, shipped_rules


def record_spec(spec: Spec, wanted: TargetSpec, locked: LockedTarget) -> LockedTarget:
    """Return a solved target with the record of what it was solved from. `wanted` has only the entries that apply."""
    python = {str(entry).replace(" ", "") for entry in wanted.python_entries}
    cutoff = spec.exclude_newer if spec.minimum_age is not None else None
    return replace(
        locked,
        requested=tuple(sorted(python)),
        requested_conda=tuple(sorted(set(map(str, wanted.conda_entries)))),
        inputs=inputs_of(spec, wanted),
        preferences=_preferences_digest(spec, wanted),
        shipped_rules=shipped_digest(),
        cutoff=f"{cutoff:%Y-%m-%dT%H:%M:%SZ}" if cutoff else "",
    )


def record_proof(spec: Spec, locked: LockedTarget, passed: Iterable[str]) -> LockedTarget:
    """Return a target of the spec with the record that the checks with these names passed on its packages."""
    proof = tuple(passed)
    return replace(locked, proof=proof, proof_inputs=_proof_digest(spec, locked) if proof else "")


def has_valid_proof(spec: Spec, locked: LockedTarget) -> bool:
    """Return whether a target has a proof, and the spec's checks and the variables are still those that it covers."""
    if not locked.proof:
        return False
    if locked.proof_inputs:
        return locked.proof_inputs == _proof_digest(spec, locked)
    # A proof from an earlier release does not record the text of the checks, so only their names can be compared.
    (wanted,) = spec.select([locked.target.name])
    proven = {name for name in locked.proof if name.startswith("verify.")}
    return proven == {f"verify.{check.name}" for check in wanted.checks}


def carry_over(spec: Spec, lock: Lock, earlier_locks: Sequence[Lock]) -> Lock:
    """Return a new lock with what still holds from the earlier locks: the proofs, and the date that an age gave."""
    targets = []
    for locked in lock.targets:
        earlier_targets = (earlier_lock.target(locked.target.name) for earlier_lock in earlier_locks)
        targets.append(_carry_over_target(spec, locked, [earlier for earlier in earlier_targets if earlier]))
    return replace(lock, targets=tuple(targets))


def _carry_over_target(spec: Spec, locked: LockedTarget, earlier_targets: list[LockedTarget]) -> LockedTarget:
    passed: tuple[str, ...] = ()
    for earlier in earlier_targets:
        decider = locked.provider(earlier.wheels_because_of)
        if decider and decider.is_compiled_wheel:
            locked = replace(locked, wheels_because_of=earlier.wheels_because_of)
        if earlier.packages_digest != locked.packages_digest:
            continue
        if earlier.env == locked.env and has_valid_proof(spec, earlier):
            passed = earlier.proof
        if (earlier.inputs, earlier.requested, earlier.preferences) == (
            locked.inputs,
            locked.requested,
            locked.preferences,
        ):
            locked = replace(locked, days=earlier.days, wheels_because_of=earlier.wheels_because_of)
        # The earlier date still describes these packages, and keeping it stops time alone from changing the lock.
        if earlier.cutoff and locked.cutoff and (earlier.inputs, earlier.packages) == (locked.inputs, locked.packages):
            locked = replace(locked, cutoff=earlier.cutoff)
    return record_proof(spec, locked, passed)


def inputs_of(spec: Spec, wanted: TargetSpec) -> dict[str, str]:
    """Return a digest of each setting that decides what may be locked, and that the locked packages do not show."""
    shipped = {rule.id: rule for rule in shipped_rules()}
    # Testing identity first spares a slow comparison for each of the many shipped rules.
    own_rules = [rule for rule in spec.rules if shipped.get(rule.id) is not rule and shipped.get(rule.id) != rule]
    has_groups = any(entry.group != MAIN_GROUP for entry in wanted.entries)
    tied_to_channel = [entry for entry in wanted.conda_entries if entry.channel]
    tied_to_source = [entry for entry in wanted.python_entries if entry.direct or entry.index]
    settings = {
        "channels": [*spec.channels, *sorted(f"{entry.name} {entry.channel}" for entry in tied_to_channel)],
        "indexes": list(map(str, spec.indexes)),
        "find-links": list(spec.find_links),
        "exclude-newer": _exclude_newer_lines(spec),
        "as-of": [str(spec.as_of.timestamp())] if spec.as_of else [],
        # The lowest versions follow the floors, so a lock that merely meets a lowered floor is out of date.
        "resolution": ["lowest", *map(str, wanted.entries)] if spec.resolution == "lowest" else [],
        "rules": [*spec.rules_off, *sorted(rule.digest for rule in own_rules)],
        "prefer": ["conda-first"] if spec.conda_first else [],
        "overrides": [str(override) for override in spec.overrides],
        "exclude": sorted(spec.exclude),
        "groups": sorted(f"{entry.group} {entry.name}" for entry in wanted.entries) if has_groups else [],
        "sources": sorted({f"{entry.name} {entry.direct or entry.index}" for entry in tied_to_source}),
        "env": _variable_lines(wanted.env.items()),
    }
    return {key: _digest(lines) for key, lines in settings.items() if lines}


def has_other_rules(spec: Spec, lock: Lock) -> bool:
    """Return whether a lock differs from its spec in the project's rules, and in no other setting."""
    for wanted in spec.targets:
        if locked := lock.target(wanted.target.name):
            inputs = inputs_of(spec, wanted.for_python(minor_of(locked.python or "3.0")))
            if {key for key, _ in inputs.items() ^ locked.inputs.items()} == {"rules"}:
                return True
    return False


def _exclude_newer_lines(spec: Spec) -> list[str]:
    """An age counts as itself and not as today's date, so that time passing never makes a lock stale."""
    if spec.minimum_age is not None:
        return [f"age {spec.minimum_age.total_seconds()}", *sorted(spec.exempt_names)]
    return [str(spec.exclude_newer.timestamp()), *sorted(spec.exempt_names)] if spec.exclude_newer else []


def _preferences_digest(spec: Spec, wanted: TargetSpec) -> str:
    """Return a digest of the settings that a solve acts on though any lock satisfies them, or "" for the defaults."""
    lines = {f"allow-build {name}" for name in spec.allow_build}
    if not spec.align:
        lines.add("not aligned")
    if spec.resolution == "highest":
        lines.add("highest")
    if spec.prefer != "unmixed" and not spec.conda_first:
        lines.add(f"prefer {spec.prefer}")
    for entry in wanted.python_entries:
        if entry.index_first or entry.source:
            lines.add(f"{entry.name} {entry.source or 'index first'}")
    return _digest(sorted(lines)) if lines else ""


def _proof_digest(spec: Spec, locked: LockedTarget) -> str:
    (wanted,) = spec.select([locked.target.name])
    checks = sorted(repr((check.name, check.command, check.imports)) for check in wanted.checks)
    # The lock's variables include those that rules set. The spec's come last, as this target may be out of date.
    return _digest([*checks, *_variable_lines({**locked.env, **wanted.env}.items())])


def _variable_lines(variables: Iterable[tuple[str, str]]) -> list[str]:
    return sorted(f"{name}{'$' if isinstance(value, Expanded) else ''}={value}" for name, value in variables)


def _digest(lines: list[str]) -> str:
    return hashlib.sha256("\0".join(lines).encode()).hexdigest()[:12]
