"""One import as the changes that it makes: a spec, and more of them for environments that exclude each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lockgen.base.wording import Note, listed
from lockgen.edit.importers.draft import group_name
from lockgen.edit.importers.family import with_base
from lockgen.edit.importers.project import Choices, ImportedProject
from lockgen.edit.saving import SpecChange, check_new_spec_path
from lockgen.host.probe import Host


def import_files(
    path: Path, files: Sequence[tuple[Path, str | None]], host: Host, choices: Choices, *, force: bool
) -> list[tuple[ImportedProject, SpecChange]]:
    """The spec at `path` comes first. Nothing is written."""

    def imported(path: Path, choices: Choices) -> tuple[ImportedProject, SpecChange]:
        over, project = check_new_spec_path(path, force=force), ImportedProject(path, host, choices)
        spec = project.read(files)
        return project, SpecChange(
            spec, project.text.encode(), over, project.notes, seed=project.seed, review=project.review
        )

    found = [imported(path, choices)]
    names = found[0][0].exclusive
    if not names:
        return found
    for name in names:
        own = replace(choices, pixi_environment=name, without_groups=(), name_suffix=f"-{group_name(name)}")
        found.append(imported(path.with_stem(path.stem + own.name_suffix), own))
    base = path.with_stem(f"{path.stem}-base")
    while any(base == project.path for project, _ in found):
        base = base.with_stem(f"{base.stem}-shared")
    check_new_spec_path(base, force=force)
    shared, texts = with_base(base, [project.text for project, _ in found])
    specs = listed(str(project.path) for project, _ in found[1:])
    found[0][0].notes.append(
        Note("note", f"{listed(names)} cannot share a lock with the rest, so there are also {specs}; all extend {base}")
    )
    return [
        (project, replace(change, data=text.encode(), others={base: shared.encode()}))
        for (project, change), text in zip(found, texts, strict=True)
    ]
