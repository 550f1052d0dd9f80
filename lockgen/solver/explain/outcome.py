"""All that there is to tell about the solved targets of one spec, such as the rules that changed the result."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from packaging.utils import canonicalize_name

from lockgen.base.names import name_in
from lockgen.base.wording import Note, listed
from lockgen.lock.diff import changes
from lockgen.lock.model import Lock, LockedTarget
from lockgen.project.freshness import target_staleness
from lockgen.project.listing import Download
from lockgen.project.proof import Proof
from lockgen.project.rule_matches import matching_rules
from lockgen.solver.alignment import named_packages, spread
from lockgen.solver.engine import CondaNeed, Need, Solution, mask_of, ranks_in, subject_of
from lockgen.solver.explain.doubt import doubt
from lockgen.solver.explain.held_back import HeldBack, newer_ranks
from lockgen.solver.explain.notes import held_packages, merge_notes, notes_on
from lockgen.spec.model import Spec
from lockgen.spec.rules.model import Rule

# By target, then by package.
Held = dict[str, dict[str, HeldBack]]


@dataclass(frozen=True)
class RuleEffect:
    """A rule that changed the result."""

    id: str
    reason: str
    targets: tuple[str, ...]


@dataclass(frozen=True)
class Resolution:
    lock: Lock
    notes: tuple[Note, ...]
    rules: tuple[RuleEffect, ...]
    proof: Proof | None = None
    # For each target that was solved.
    downloads: Mapping[str, Download] = field(default_factory=dict)

    def since(self, previous: Lock | None, about: Collection[str]) -> Resolution:
        """With the warnings, and only the notes and rules that name one of `about` or a package that has changed."""
        if previous is None or not previous.by_lockgen:
            return self
        news = {*map(canonicalize_name, about), *(change.name for change in changes(previous, self.lock))}
        for locked in self.lock.targets:
            before = previous.target(locked.target.name)
            # Every edit of an entry changes the digest of the groups.
            if (
                not before
                or before.target != locked.target
                or {**before.inputs, "groups": ""} != {**locked.inputs, "groups": ""}
            ):
                return self
            entries = {*locked.requested, *locked.requested_conda} - {*before.requested, *before.requested_conda}
            news.update(map(name_in, entries))

        def is_new(text: str) -> bool:
            return not news.isdisjoint(re.findall(r"\w+(?:[.-]\w+)*", text.lower()))

        return replace(
            self,
            notes=tuple(note for note in self.notes if note.level == "warning" or is_new(note.text)),
            rules=tuple(rule for rule in self.rules if is_new(f"{rule.id.replace('-', ' ')} {rule.reason}")),
        )


def resolution(
    spec: Spec,
    lock: Lock,
    solutions: Mapping[str, Solution],
    held: Held,
    pythons_passed_over: list[str],
    *,
    doubting: bool,
) -> Resolution:
    """`solutions` lacks the targets that this run left alone."""
    locked = {locked.target.name: locked for locked in lock.targets}
    notes = []
    if pythons_passed_over:
        notes.append(
            Note("note", f"Python {listed(pythons_passed_over)} did not solve on every target, or only by compiling")
        )
    effects: dict[tuple[str, str], set[str]] = {}
    for name, solution in solutions.items():
        found = list(matching_rules(solution.state.reader.book, locked[name]))
        notes += notes_on(solution, held[name])
        notes += (Note(finding.rule.advise, finding.text, (name,)) for finding in found if finding.rule.advise)
        for rule in [*rules_that_changed(solution), *(finding.rule for finding in found if finding.rule.env)]:
            effects.setdefault((rule.id, rule.reason), set()).add(name)
    notes += _unaligned(spec, locked, held) if spec.align else ()
    notes += doubt(spec, lock, solutions) if doubting else ()
    for wanted in spec.targets:
        name = wanted.target.name
        if name not in solutions and (name not in locked or target_staleness(spec, wanted, locked[name])):
            state = "no longer matches the spec" if name in locked else "is not in the lock"
            notes.append(Note("warning", f"{name} was not solved, and {state}"))
    rules = tuple(RuleEffect(*rule, tuple(sorted(targets))) for rule, targets in sorted(effects.items()))
    downloads = {name: _download(solution) for name, solution in solutions.items()}
    return Resolution(lock, merge_notes(notes), rules, downloads=downloads)


def held_on_targets(spec: Spec, solutions: Mapping[str, Solution]) -> Held:
    aligned = [named.name for named in named_packages(spec) if not named.conda]
    return {name: held_packages(solution, aligned) for name, solution in solutions.items()}


def _download(solution: Solution) -> Download:
    files = (candidate.file for candidate in solution.chosen.values() if candidate.kind in ("wheel", "sdist"))
    return Download.of(
        [*(package.record.size for package in solution.conda.values()), *(file.size for file in files if file)]
    )


def _unaligned(spec: Spec, locked: dict[str, LockedTarget], held: Held) -> Iterator[Note]:
    for named in named_packages(spec):
        versions = spread(named, locked)
        if len(versions) > 1:
            shown = "; ".join(f"{version} on {listed(targets)}" for version, targets in versions.items())
            oldest = next(iter(versions.values()))[0]
            cause = held.get(oldest, {}).get(named.name)
            unsolved = "the channels have nothing newer" if oldest in held else "this run kept the lock's version"
            yield Note("warning", f"{named.name} differs: {shown}. On {oldest}, {cause.reason if cause else unsolved}")


def rules_that_changed(solution: Solution) -> list[Rule]:
    found = [*_by_refusing(solution), *_by_dropping(solution)]
    for demand in solution.demands:
        need = demand.need
        if isinstance(need.why, Rule):
            changed = _caps_conda(solution, need) if isinstance(need, CondaNeed) else _bites(solution, need)
            found += [need.why] if changed else []
    return list({rule.id: rule for rule in found}.values())


def _without_rules(solution: Solution, name: str) -> list[Need]:
    return [need for _, need in solution.demands_on(name) if not isinstance(need.why, Rule)]


def _preferable(solution: Solution, name: str) -> int:
    """The candidates that would beat the chosen one, going by metadata and the spec alone."""
    project, chosen = solution.state.projects[name], solution.chosen[name]
    mask = newer_ranks(project, chosen) | ((1 << project.ranking.rank[chosen]) - 1)
    for need in _without_rules(solution, name):
        mask &= project.ranking.mask(need)
    return mask


def _bites(solution: Solution, need: Need) -> bool:
    node = solution.graph.base(need.name)
    if need.name not in solution.chosen or node is None or node.project is None:
        return False
    others = [rule for rule in _without_rules(solution, need.name) if not rule.optional]
    conda_name = solution.chosen[need.name].conda_name
    there_anyway = others or conda_name in solution.needed_by_conda
    if not need.optional and (not there_anyway or need.extras.difference(*(need.extras for need in others))):
        return True
    return bool(_preferable(solution, need.name) & ~mask_of(node.refusals) & ~node.project.ranking.mask(need))


def _caps_conda(solution: Solution, need: CondaNeed) -> bool:
    name = name_in(need.spec)
    return name in solution.conda and not solution.state.pool.usable(name)[0].matches(need.spec)


def _by_dropping(solution: Solution) -> Iterator[Rule]:
    reader = solution.state.reader
    for name, candidate in solution.chosen.items():
        if candidate.source != "conda" and any(rule.drop_requirements for rule in reader.book.naming(name)):
            needs = reader.requirements(solution.state.projects[name].metadata[candidate])
            for rule in reader.book.matching(subject_of(name, candidate)):
                if any(rule.drops(need.name) and need.name not in solution.chosen for need in needs):
                    yield rule


def _by_refusing(solution: Solution) -> Iterator[Rule]:
    graph = solution.graph
    for name in solution.chosen:
        project, node = solution.state.projects[name], graph.base(name)
        assert node
        for rank in ranks_in(_preferable(solution, name)):
            builds = project.builds.get(project.ranking.candidates[rank], [])
            refusals = [graph.conda_refusals.get(package) for package in builds] or [node.refusals.get(rank)]
            if all(refusals):
                yield from (refusal.rule for refusal in refusals if refusal and refusal.rule)
