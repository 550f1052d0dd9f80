"""Collects what a user should know about one solved target."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from lockgen.base.facts import is_kind
from lockgen.base.locations import local_path, portable_location
from lockgen.base.variables import Expanded
from lockgen.base.wording import Note, counted, format_size, some_names
from lockgen.declared.metadata import parse_requirement
from lockgen.project.learnt import learnt_evidence
from lockgen.solver.engine import Candidate, Reason, Solution, ranks_in, subject_of
from lockgen.solver.explain.day_effects import HELD_BACK
from lockgen.solver.explain.held_back import HeldBack, held_conda_package, held_distribution, newer_ranks
from lockgen.solver.explain.phrases import SYSTEM_NAMES, name_of
from lockgen.sources.pypi.releases import Release, upload_time
from lockgen.spec.rules.model import Rule

# This is the id of the notes about packages that nothing but the earlier lock holds.
PINNED = "pinned"
_LONG_AGO = datetime.datetime(1990, 1, 1, tzinfo=datetime.UTC)
_SHELL_VARIABLE = re.compile(r"\$(\{[A-Za-z_]\w*\}|[A-Z_][A-Z0-9_]+)")


def merge_notes(notes: Iterable[Note]) -> tuple[Note, ...]:
    """Return one note for each text, naming all of its targets. Warnings come last, where they are seen."""
    by_text: dict[str, Note] = {}
    for note in notes:
        earlier = by_text.get(note.text, note)
        by_text[note.text] = replace(earlier, targets=tuple(sorted({*earlier.targets, *note.targets})))
    return tuple(sorted(by_text.values(), key=lambda note: note.level == "warning"))


def held_packages(solution: Solution, also: Iterable[str]) -> dict[str, HeldBack]:
    """Return those of the spec's packages, and of the distributions in `also`, that are below their newest release."""
    conda_names = sorted({entry.name for entry in solution.request.wanted.conda_entries})
    distributions = sorted({*_named_distributions(solution), *also})
    found = [held_conda_package(solution, name) for name in conda_names]
    found += [held_distribution(solution, name) for name in distributions]
    return {package.name: package for package in found if package}


def _named_distributions(solution: Solution) -> set[str]:
    view = solution.view
    return view.requested_distributions | (view.own_distributions & solution.chosen.keys())


def notes_on(solution: Solution, held: dict[str, HeldBack]) -> list[Note]:
    """Return the notes and warnings for one target."""
    notes = [
        *_on_held_packages(solution, held),
        *_on_chosen_files(solution),
        *_on_missing_dates(solution),
        *_on_ignored_requirements(solution),
        *_on_unused_cuda(solution),
        *_on_unexpanded_variables(solution),
        *_on_unused_local_wheels(solution),
        *(_on_build(solution, name) for name in solution.built),
    ]
    for name in solution.chosen:
        if name not in held:
            notes += _on_missing_wheels(solution, name)
    return [replace(note, targets=(solution.request.target.name,)) for note in notes]


def _held_note(held: HeldBack, evidence: str = "") -> Note:
    kind = PINNED if held.is_pinned and not held.years else HELD_BACK
    return Note("warning" if held.years else "note", f"{held}{evidence}", id=kind, about=frozenset([held.name]))


def _on_held_packages(solution: Solution, held: dict[str, HeldBack]) -> Iterator[Note]:
    request = solution.request
    named = {*_named_distributions(solution), *(entry.name for entry in request.wanted.conda_entries)}
    for name, package in held.items():
        if name not in named and _follows_a_held_package(solution, name, held):
            continue
        if package.is_held_by_a_day:
            continue  # The day has a note of its own.
        # The evidence for a learnt rule goes with the package that the rule bounds, and not with those that follow it.
        bounding = [
            rule for rule in package.learnt_rules if any(need.why is rule for _, need in solution.needs_on(name))
        ]
        yield _held_note(
            package,
            "".join(f" ({'; '.join(line.rstrip('.') for line in learnt_evidence(rule))})" for rule in bounding[:1]),
        )


def _follows_a_held_package(solution: Solution, name: str, held: dict[str, HeldBack]) -> bool:
    """Say whether a rule ties this package to one that is held, as jaxlib is tied to jax."""
    needs = solution.needs_on(name)
    return any(dependent and isinstance(need.why, Rule) and name_of(dependent) in held for dependent, need in needs)


def _on_chosen_files(solution: Solution) -> Iterator[Note]:
    for name, candidate in sorted(solution.chosen.items()):
        label, project = f"{name} {candidate.version}", solution.view.projects[name]
        if candidate.is_yanked and candidate.file:
            reason = f": {candidate.file.yanked}" if candidate.file.yanked else ""
            yield Note("warning", f"{label} was yanked from its index{reason}")
        refusal = (
            project.listed.python_refusal(candidate.version) if candidate in project.preference.unsupported else None
        )
        if refusal:
            text = f"{label} needs Python {refusal.detail}, say its authors, though conda's package allows this one"
            yield Note("warning", text)
        metadata = project.metadata.get(candidate)
        for extra in solution.extras[name]:
            if metadata and extra not in metadata.extras and candidate.source == "pypi":
                yield Note("warning", f'{label} has no extra "{extra}", which another package asks for')


def _on_missing_dates(solution: Solution) -> Iterator[Note]:
    """Warn of what could not be checked because an index gives no upload times."""
    spec, view = solution.request.spec, solution.view
    undated = []
    at_risk: dict[tuple[Rule, str], list[str]] = {}
    for name, candidate in sorted(solution.chosen.items()):
        file = candidate.file
        if file is None or view.projects[name].direct or upload_time(file):
            continue
        undated.append(name)
        if not local_path(file.url) and view.file_time(name, candidate) is None:
            for rule_and_cap in _caps_if_old(solution, name, candidate):
                at_risk.setdefault(rule_and_cap, []).append(f"{name} {candidate.version}")
    if undated and spec.as_of:
        yield Note("warning", f"as-of cannot be checked for {some_names(undated)}: the index gives no upload times")
    for (rule, cap), packages in at_risk.items():
        day = rule.package.released_before
        text = (
            f"the index gives no upload times, so rule {rule.id} could not be applied to {some_names(packages)}; "
            f"a release from before {day:%Y-%m-%d} needs {cap}, which you can add to [constraints]"
        )
        yield Note("warning", text)


def _caps_if_old(solution: Solution, name: str, candidate: Candidate) -> Iterator[tuple[Rule, str]]:
    """Yield each cap that the solution breaks, and that a rule would set if this candidate were old."""
    needs = frozenset(need.name for need in solution.view.declared_needs(name, candidate))
    for rule in solution.view.rules.matching(subject_of(name, candidate, needs, _LONG_AGO)):
        for constraint in rule.constrain if rule.package.released_before else ():
            if "{" not in constraint.template:
                cap = parse_requirement(constraint.template)
                version = solution.version_of(cap.name)
                if version and not cap.specifier.contains(version, prereleases=True):
                    yield rule, str(cap)


def _on_ignored_requirements(solution: Solution) -> Iterator[Note]:
    """Say where an override or an exclusion goes against a package's requirement, since `pip check` will too."""
    spec = solution.request.spec
    overridden = {entry.name for entry in spec.overrides}
    if not overridden and not spec.exclude:
        return
    for name, candidate in sorted(solution.chosen.items()):
        for need in solution.view.declared_needs(name, candidate):
            version, about = solution.version_of(need.name), frozenset([name, need.name])
            if need.name in spec.exclude and version is None:
                yield Note("note", f"{name} needs {need}, which is excluded; pip check will report that", about=about)
            elif need.name in overridden and version and not need.specifier.contains(version, prereleases=True):
                text = f"{name} needs {need}, but an override gives it {version}; pip check will report that"
                yield Note("note", text, about=about)


def _on_unused_cuda(solution: Solution) -> Iterator[Note]:
    if solution.request.target.cuda or not any(name.startswith("nvidia-cublas") for name in solution.chosen):
        return
    files = [candidate.file for name, candidate in solution.chosen.items() if is_kind(name, "cuda")]
    size = sum(file.size or 0 for file in files if file)
    amount = counted(len(files), "CUDA wheel") + (f", {format_size(size)} in all" if size else "")
    fix = "ask for a CPU build"
    if "torch" in solution.chosen:
        fix = "take torch from conda, where it has a CPU build, or from PyTorch's index for the CPU"
    yield Note("warning", f"the target has no cuda, yet gets {amount}. To avoid them, {fix}; for a GPU, set cuda")


def _on_unexpanded_variables(solution: Solution) -> Iterator[Note]:
    for name, value in solution.request.wanted.env.items():
        other = None if isinstance(value, Expanded) else _SHELL_VARIABLE.search(value)
        if other:
            fix = f"{name} = {{ expand = {json.dumps(value)} }}"
            yield Note("warning", f"{other[0]} in the variable {name} stays as it is written; {fix} fills it in")


def _on_unused_local_wheels(solution: Solution) -> Iterator[Note]:
    """Warn if the user's own build in a find-links folder has lost to a published one, by its version or its tag."""
    spec, target = solution.request.spec, solution.request.target.name
    if not spec.find_links:
        return
    for name, chosen in sorted(solution.chosen.items()):
        if chosen.version is None or (chosen.file and local_path(chosen.file.url)):
            continue
        for candidate in solution.view.projects[name].listed.candidates:
            release = candidate.release
            if release is None or release.version.base_version != chosen.version.base_version:
                continue
            local_wheels = [file for file in release.wheels if local_path(file.url)]
            own = solution.view.best_file_of(Release.of(release.version, local_wheels))
            if own.kind == "wheel" and own.file:
                path = portable_location(own.file.url, spec.folder)
                fix = f'{name} = "=={own.version}" in [overrides]'
                if own.version == chosen.version:
                    fix = f'{name} = {{ path = "{path}" }} in [targets.{target}.pypi-dependencies]'
                text = f"{path} is passed over for the published {name} {chosen.version}; {fix} asks for it"
                yield Note("warning", text)


def _on_build(solution: Solution, name: str) -> Note:
    from lockgen.recipe.pinned import PinnedRecipe, describe_origin

    buildable, candidate = solution.view.projects[name].buildable, solution.chosen[name]
    origin = describe_origin(PinnedRecipe.of(buildable.offers[candidate].package).origin)
    text = f"{name} {candidate.version} will be built when it is installed, from {origin}"
    if name in solution.fallbacks:
        text += f": no wheel or conda package fits{_wheel_above_the_floor(solution, name)}"
    written = buildable.written
    if written and written.notice and written.covers(str(candidate.version)):
        text += f"; {written.notice}"
    return Note("note", text, about=frozenset([name]))


def _wheel_above_the_floor(solution: Solution, name: str) -> str:
    """If a higher macOS or glibc would allow a wheel of this release, or else of another, say so."""
    ranking, chosen = solution.view.projects[name].ranking, solution.chosen[name]
    above_floor = [
        (candidate, candidate.refusal.floor)
        for candidate in ranking.candidates_in(solution.allowed(name))
        if candidate.refusal and candidate.refusal.reason is Reason.SYSTEM_TOO_OLD and candidate.refusal.floor
    ]
    if not above_floor:
        return ""
    candidate, (key, floor) = min(above_floor, key=lambda pair: pair[0].version != chosen.version)
    setting = f'{key} = "{floor}" in [targets.{solution.request.target.name}]'
    return f"; {name} {candidate.version} has a wheel for {SYSTEM_NAMES[key]} {floor} or newer, which {setting} allows"


def _on_missing_wheels(solution: Solution, name: str) -> Iterator[Note]:
    """Mention a package that the spec does not name if only the lack of a binary keeps it old."""
    node = solution.graph.base(name)
    assert node
    newer = newer_ranks(solution.view.projects[name], solution.chosen[name]) & solution.allowed(name)
    refusals = [node.refusals.get(rank) for rank in ranks_in(newer)]
    if refusals and all(refusals) and any(refusal and refusal.no_binary for refusal in refusals):
        held = held_distribution(solution, name)
        if held and (held.years or held.needs_compiler):
            yield _held_note(held)
