"""What a user should know about a lock that was found."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from lockgen.base.locations import local_path, portable_location
from lockgen.base.variables import Expanded
from lockgen.base.wording import Note, counted, format_size, listed
from lockgen.solver.engine import Need, Solution, index_candidate, ranks_in
from lockgen.solver.explain.held_back import HeldBack, held_conda_package, held_distribution, newer_ranks
from lockgen.solver.explain.phrases import as_of_setting
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import Release, upload_time
from lockgen.spec.rules.model import Rule


def merge_notes(notes: Iterable[Note]) -> tuple[Note, ...]:
    """One note for each text, naming all of its targets; warnings last, where they are seen."""
    by_text: dict[str, Note] = {}
    for note in notes:
        earlier = by_text.get(note.text, note)
        by_text[note.text] = replace(earlier, targets=tuple(sorted({*earlier.targets, *note.targets})))
    return tuple(sorted(by_text.values(), key=lambda note: note.level == "warning"))


def held_packages(solution: Solution, also: Iterable[str]) -> dict[str, HeldBack]:
    """The named packages, and those in `also`, that are below their newest release."""
    wanted = solution.request.wanted
    names = sorted({*_asked_for(solution), *also})
    found = [held_conda_package(solution, name) for name in sorted({entry.name for entry in wanted.conda_entries})]
    found += [held_distribution(solution, name) for name in names]
    return {package.name: package for package in found if package}


def notes_on(solution: Solution, held: dict[str, HeldBack]) -> list[Note]:
    named = {*_asked_for(solution), *(entry.name for entry in solution.request.wanted.conda_entries)}
    # Of the packages that nobody named, one that only follows another held package needs no line.
    worth_a_line = [
        package for package in held.values() if package.name in named or not _follows(solution, package, held)
    ]
    notes = [Note("warning" if one.years else "note", str(one)) for one in worth_a_line if not one.is_dated]
    dated = [f"{package.name} at {package.version}" for package in worth_a_line if package.is_dated]
    if dated and solution.request.spec.as_of:
        notes.append(Note("note", f"{as_of_setting(solution.request.spec.as_of)} holds {listed(dated)}"))
    notes += _on_files(solution)
    notes += _on_ignored_metadata(solution)
    notes += _on_unused_cuda(solution)
    notes += _on_plain_variables(solution)
    notes += _on_unused_local_wheels(solution)
    notes += (_on_build(solution, name) for name in solution.built)
    notes += (note for name in solution.chosen if name not in held for note in _on_missing_wheels(solution, name))
    return [replace(note, targets=(solution.request.target.name,)) for note in notes]


def _asked_for(solution: Solution) -> set[str]:
    return {need.name for need in solution.state.roots if isinstance(need, Need) and not need.optional}


def _follows(solution: Solution, one: HeldBack, held: dict[str, HeldBack]) -> bool:
    holders = (holder for holder, need in solution.demands_on(one.name) if holder and isinstance(need.why, Rule))
    names = (
        holder.name if isinstance(holder, CondaPackage) else holder.project and holder.project.name
        for holder in holders
    )
    return any(name in held for name in names)


def _on_files(solution: Solution) -> Iterator[Note]:
    undated = []
    for name, candidate in sorted(solution.chosen.items()):
        label = f"{name} {candidate.version}"
        if candidate.file and candidate.is_yanked:
            reason = f": {candidate.file.yanked}" if candidate.file.yanked else ""
            yield Note("warning", f"{label} was yanked from its index{reason}")
        if candidate.file and upload_time(candidate.file) is None and not solution.state.projects[name].direct:
            undated.append(name)
        project = solution.state.projects[name]
        if candidate in project.preference.unsupported and (
            refusal := project.listed.python_refusal(candidate.version)
        ):
            yield Note(
                "warning",
                f"{label} needs Python {refusal.detail}, say its authors, though conda's package allows this one",
            )
        metadata = project.metadata.get(candidate)
        for extra in solution.extras.get(name, ()):
            if metadata and extra not in metadata.extras and candidate.source == "pypi":
                yield Note("warning", f'{label} has no extra "{extra}", which another package asks for')
    spec = solution.request.spec
    if undated and (spec.exclude_newer or spec.as_of):
        setting = "exclude-newer" if spec.exclude_newer else "as-of"
        shown = ", ".join(undated[:5]) + (" and others" if len(undated) > 5 else "")
        yield Note("warning", f"{setting} cannot be checked for {shown}: the index gives no upload times")


def _on_unused_local_wheels(solution: Solution) -> Iterator[Note]:
    """Whoever puts a build of their own in find-links means it, though its version or its tag may lose."""
    spec, state = solution.request.spec, solution.state
    for name, chosen in sorted(solution.chosen.items()) if spec.find_links else ():
        if chosen.version is None or (chosen.file and local_path(chosen.file.url)):
            continue
        for candidate in state.projects[name].listed.candidates:
            if not (candidate.release and candidate.release.version.base_version == chosen.version.base_version):
                continue
            local = Release.of(
                candidate.release.version, (file for file in candidate.release.wheels if local_path(file.url))
            )
            own = index_candidate(local, state.pythons, None)
            if own.kind == "wheel" and own.file:
                path, target = portable_location(own.file.url, spec.folder), solution.request.target.name
                way = f'{name} = "=={own.version}" in [overrides]'
                if own.version == chosen.version:
                    way = f'{name} = {{ path = "{path}" }} in [targets.{target}.pypi-dependencies]'
                text = f"{path} is passed over for the published {name} {chosen.version}"
                yield Note("warning", f"{text}; {way} asks for it")


def _on_plain_variables(solution: Solution) -> Iterator[Note]:
    for name, value in solution.request.wanted.env.items():
        if not isinstance(value, Expanded) and (other := re.search(r"\$(\{[A-Za-z_]\w*\}|[A-Z_][A-Z0-9_]+)", value)):
            way = f"{name} = {{ expand = {json.dumps(value)} }}"
            yield Note("warning", f"{other[0]} in the variable {name} stays as it is written; {way} fills it in")


def _on_unused_cuda(solution: Solution) -> Iterator[Note]:
    target = solution.request.target
    wheels = [
        wheel.file for name, wheel in solution.chosen.items() if re.match(r"nvidia-(cu|nccl|nvjit|nvshmem)", name)
    ]
    if target.cuda is None and any(name.startswith("nvidia-cublas") for name in solution.chosen):
        size = sum(file.size or 0 for file in wheels if file)
        amount = counted(len(wheels), "CUDA wheel") + (f", {format_size(size)} in all" if size else "")
        way = "ask for a CPU build"
        if "torch" in solution.chosen:
            way = "take torch from conda, where it has a CPU build, or from PyTorch's index for the CPU"
        yield Note("warning", f"the target has no cuda, yet gets {amount}. To avoid them, {way}; for a GPU, set cuda")


def _on_build(solution: Solution, name: str) -> Note:
    from lockgen.recipe.pinned import PinnedRecipe, describe_origin

    project, candidate = solution.state.projects[name], solution.chosen[name]
    written = project.buildable.written
    origin = describe_origin(PinnedRecipe.of(project.buildable.offers[candidate].package).origin)
    text = f"{name} {candidate.version} will be built when it is installed, from {origin}"
    if name in solution.fallbacks:
        text += ": no wheel or conda package fits"
    notice = written.notice if written and written.covers(str(candidate.version)) else ""
    return Note("warning" if notice else "note", f"{text}. {notice}" if notice else text)


def _on_ignored_metadata(solution: Solution) -> Iterator[Note]:
    """Where an override or an exclusion goes against a package's word, `pip check` will say so too."""
    spec, state = solution.request.spec, solution.state
    for name, candidate in sorted(solution.chosen.items()) if spec.overrides or spec.exclude else ():
        metadata = state.projects[name].metadata.get(candidate)
        texts = metadata.requires if metadata and candidate.kind != "conda" else ()
        for need in filter(None, map(state.reader.requirement, texts)):
            version = solution.version_of(need.name)
            if need.name in spec.exclude and version is None:
                yield Note("note", f"{name} needs {need}, which is excluded; pip check will report that")
            elif (
                version and state.reader.overrides(need.name) and not need.specifier.contains(version, prereleases=True)
            ):
                yield Note(
                    "note", f"{name} needs {need}, but an override gives it {version}; pip check will report that"
                )


def _on_missing_wheels(solution: Solution, name: str) -> Iterator[Note]:
    """An unnamed package is worth a line if only the lack of a binary keeps it old."""
    project, node = solution.state.projects[name], solution.graph.base(name)
    assert node
    newer = newer_ranks(project, solution.chosen[name]) & solution.allowed(name)
    refusals = [node.refusals.get(rank) for rank in ranks_in(newer)]
    if refusals and all(refusals) and any(refusal and refusal.no_binary for refusal in refusals):
        held = held_distribution(solution, name)
        if held and (held.years or held.needs_compiler):
            yield Note("warning" if held.years else "note", str(held))
