"""Gathers all that there is to tell about the solved targets of one spec."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.utils import canonicalize_name

from lockgen.base.names import name_in
from lockgen.base.wording import Note, listed, some_names
from lockgen.lock.diff import changes
from lockgen.lock.model import Lock, LockedTarget
from lockgen.project.freshness import target_staleness
from lockgen.project.listing import Download
from lockgen.project.proof import Proof
from lockgen.project.rule_matches import matching_rules
from lockgen.solver.alignment import aligned_packages, targets_by_version
from lockgen.solver.engine import Solution
from lockgen.solver.explain.day_effects import notes_on_days, notes_on_floors
from lockgen.solver.explain.held_back import HeldBack
from lockgen.solver.explain.notes import held_packages, merge_notes, notes_on
from lockgen.solver.explain.rule_effects import RuleEffect, plain_effect, rule_effects
from lockgen.spec.model import Spec
from lockgen.spec.rules.load import shipped_rules

# This holds the packages that are below their newest release, by target and then by name.
Held = dict[str, dict[str, HeldBack]]


@dataclass(frozen=True)
class Resolution:
    """A resolution is the result of a solve: the lock, and what the user should know about it."""

    lock: Lock
    notes: tuple[Note, ...]
    rules: tuple[RuleEffect, ...]
    proof: Proof | None = None
    # This has the size of the files for each target that was solved.
    downloads: Mapping[str, Download] = field(default_factory=dict)
    # These texts are rules' advice that already held for the previous lock, and so need not be said again.
    old_advice: frozenset[str] = frozenset()

    def since(self, previous: Lock | None, about: Collection[str] | None) -> Resolution:
        """Keep the warnings, and only those notes and rules that are about these packages or about changed ones.

        If `about` is None, everything is kept but the advice that an earlier solve gave.
        """
        if previous is None or not previous.by_lockgen:
            return self
        notes = tuple(note for note in self.notes if note.level == "warning" or note.text not in self.old_advice)
        if about is None:
            return replace(self, notes=notes)
        news = {*about, *(change.name for change in changes(previous, self.lock))}
        for locked in self.lock.targets:
            before = previous.target(locked.target.name)
            if before is None or _has_other_settings(before, locked):
                return replace(self, notes=notes)
            entries = {*locked.requested, *locked.requested_conda} - {*before.requested, *before.requested_conda}
            news.update(map(name_in, entries))
        normalised = set(map(canonicalize_name, news))

        def is_news(names: frozenset[str]) -> bool:
            return not names or not normalised.isdisjoint(map(canonicalize_name, names))

        return replace(
            self,
            notes=tuple(note for note in notes if note.level == "warning" or is_news(note.about)),
            rules=tuple(rule for rule in self.rules if is_news(rule.about)),
        )


def _has_other_settings(before: LockedTarget, after: LockedTarget) -> bool:
    # The digest of the groups is left out, because every edit of an entry changes it.
    return before.target != after.target or {**before.inputs, "groups": ""} != {**after.inputs, "groups": ""}


def held_on_targets(spec: Spec, solutions: Mapping[str, Solution]) -> Held:
    """Return the spec's packages, and those that rules align, that are below their newest release."""
    aligned = [package.name for package in aligned_packages(spec) if not package.is_conda]
    return {name: held_packages(solution, aligned) for name, solution in solutions.items()}


def make_resolution(
    spec: Spec, lock: Lock, solutions: Mapping[str, Solution], held: Held, earlier: Sequence[Lock], notes: list[Note]
) -> Resolution:
    """Describe a new lock. `solutions` lacks the targets that this run left alone, and `notes` are the caller's own."""
    locked = {locked.target.name: locked for locked in lock.targets}
    notes = list(notes)
    effects: list[RuleEffect] = []
    old_advice: set[str] = set()
    new_advice: set[str] = set()
    for name, solution in solutions.items():
        notes += notes_on(solution, held[name])
        on_versions = (*notes_on_days(solution, locked[name]), *notes_on_floors(solution))
        notes += [replace(note, targets=(name,)) for note in on_versions]
        effects += rule_effects(solution)
        said_before = _earlier_advice(solution, locked[name], earlier)
        for match in matching_rules(solution.view.rules, locked[name]):
            if match.rule.advise:
                notes.append(Note(match.rule.advise, match.text, (name,)))
                (old_advice if match.text in said_before else new_advice).add(match.text)
            if match.rule.env:
                action = f"set {listed(variable for variable, _ in match.rule.env)}"
                effects.append(plain_effect(solution, match.rule, frozenset(match.packages), action))
    if spec.align:
        notes += _on_unaligned_packages(spec, locked, held)
    notes += _on_guessed_addresses(solutions, locked)
    notes += _on_unsolved_targets(spec, solutions, locked)
    downloads = {name: _download(solution) for name, solution in solutions.items()}
    return Resolution(
        lock, merge_notes(notes), _merge_effects(effects), None, downloads, frozenset(old_advice - new_advice)
    )


def _earlier_advice(solution: Solution, locked: LockedTarget, earlier: Sequence[Lock]) -> set[str]:
    """Return the advice that an earlier solve of this target gave, as far as it had the same rules."""
    advice = set()
    for lock in earlier:
        before = lock.target(locked.target.name)
        has_same_rules = before and (before.shipped_rules, before.target) == (locked.shipped_rules, locked.target)
        if before and has_same_rules:
            shipped = {rule.id for rule in shipped_rules()}
            matches = matching_rules(solution.view.rules, before)
            advice |= {match.text for match in matches if match.rule.id in shipped or before.inputs == locked.inputs}
    return advice


def _merge_effects(effects: list[RuleEffect]) -> tuple[RuleEffect, ...]:
    """Return one effect for each rule, naming all of its targets."""
    merged: dict[tuple[str, str], RuleEffect] = {}
    for effect in effects:
        first = merged.get((effect.id, effect.reason), effect)
        targets = tuple(sorted({*first.targets, *effect.targets}))
        merged[effect.id, effect.reason] = replace(first, targets=targets, about=first.about | effect.about)
    return tuple(merged[key] for key in sorted(merged))


def _download(solution: Solution) -> Download:
    sizes = [package.record.size for package in solution.conda.values()]
    files = (candidate.file for candidate in solution.chosen.values() if candidate.kind in ("wheel", "sdist"))
    return Download.of([*sizes, *(file.size for file in files if file)])


def _on_unaligned_packages(spec: Spec, locked: dict[str, LockedTarget], held: Held) -> Iterator[Note]:
    for package in aligned_packages(spec):
        by_version = targets_by_version(package, locked)
        if len(by_version) < 2:
            continue
        versions = "; ".join(f"{version} on {listed(targets)}" for version, targets in by_version.items())
        oldest = next(iter(by_version.values()))[0]
        if oldest not in held:
            cause = "this run kept the lock's version"
        elif package.name in held[oldest]:
            cause = held[oldest][package.name].reason
        else:
            cause = "the channels have nothing newer"
        yield Note("warning", f"{package.name} differs: {versions}. On {oldest}, {cause}")


def _on_guessed_addresses(solutions: Mapping[str, Solution], locked: dict[str, LockedTarget]) -> Iterator[Note]:
    names = set()
    for target, solution in solutions.items():
        urls = {package.url for package in locked[target].packages}
        for name, candidate in solution.chosen.items():
            if candidate.file and candidate.file.url_is_guessed and candidate.file.url in urls:
                names.add(name)
    if names:
        text = (
            f"the addresses of {some_names(sorted(names))} are guessed from your mirror, because the public index "
            "cannot be reached; lockgen will find these files by their hashes, but other installers may not"
        )
        yield Note("warning", text)


def _on_unsolved_targets(spec: Spec, solved: Collection[str], locked: dict[str, LockedTarget]) -> Iterator[Note]:
    for wanted in spec.targets:
        name = wanted.target.name
        if name in solved:
            continue
        if name not in locked:
            yield Note("warning", f"{name} was not solved, and is not in the lock")
        elif target_staleness(spec, wanted, locked[name]):
            yield Note("warning", f"{name} was not solved, and no longer matches the spec")
