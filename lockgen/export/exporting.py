"""Chooses what to export, and writes the result without overwriting any file that the user wrote."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from lockgen.base.errors import CheckError, InputError, Problem
from lockgen.base.files import write_atomically
from lockgen.base.wording import listed
from lockgen.export.cyclonedx import export_cyclonedx
from lockgen.export.dockerfile import export_dockerfile
from lockgen.export.environment_yml import export_environment_yml
from lockgen.export.explicit import export_explicit
from lockgen.export.model import MARK, PROJECTS, Export, Exported, omission_notes
from lockgen.export.pylock import export_pylock
from lockgen.host.probe import probe_host
from lockgen.project.opened import folder_name, open_lock, pick_target, with_groups
from lockgen.sources.direct.tree import project_files

_IGNORE_FILE = ".gitignore"
FORMATS = {
    "explicit": export_explicit,
    "pylock": export_pylock,
    "environment": export_environment_yml,
    "dockerfile": export_dockerfile,
    "cyclonedx": export_cyclonedx,
}


def subject_of(source: Path, target: str | None, groups: Collection[str] | None, destination: Path | None) -> Exported:
    """Open a spec or a lock and pick the target to export. The default is the only target, or else this machine's."""
    opened = open_lock(source)
    if opened.pack:
        raise InputError(f"{opened.path} is a pack", hint="export the spec or the lock that it was made from")
    names = [holder.target.name for holder in (opened.spec or opened.lock).targets]
    name = target or (names[0] if len(names) == 1 else None)
    host = None if name else probe_host()
    if host and all(locked.target.platform != host.platform for locked in opened.lock.targets) and names:
        raise InputError(f"{opened.path} has no target for this machine", hint=f"pass --target {listed(names, 'or')}")
    locked = with_groups(opened, pick_target(opened, name, host), groups)
    destination = destination or Path(f"{folder_name(opened.lock)}-{locked.target.name}")
    return Exported(opened.lock, locked, opened.folder, destination)


def export_as(format_name: str, subject: Exported, *, partial: bool = False) -> Export:
    """Export in the named format. Unless `partial` is set, refuse if the format would lose a package."""
    export = FORMATS[format_name](subject)
    if export.missing and not partial:
        message = f"the {format_name} export of {subject.locked.target.name} would be incomplete"
        hints = ("pass --partial to export the rest", "`lockgen pack` carries every package")
        raise CheckError([Problem(message, tuple(omission_notes(export.missing)), hints)])
    return export


def save(export: Export, folder: Path, *, force: bool = False) -> list[Path]:
    """Write all of the files or none, and return their paths."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file", hint="--output takes a folder, or - for standard output")
    files = {folder / name: text.encode() for name, text in export.files.items() if text is not None}
    foreign = [str(file) for file in files if file.exists() and not _is_exported(file)]
    copies = folder / PROJECTS
    if export.projects and copies.exists() and not _is_exported(copies / _IGNORE_FILE):
        foreign.append(str(copies))
    if foreign and not force:
        raise InputError(f"lockgen did not write {listed(foreign)}", hint="choose another --output, or pass --force")
    folder.mkdir(parents=True, exist_ok=True)
    if export.projects:
        _copy_projects(export.projects, folder, set(files))
    write_atomically(files)
    for name, text in export.files.items():
        if text is None and _is_exported(folder / name):
            (folder / name).unlink()
    return [*files, *(copies / name for name in export.projects)]


def _copy_projects(projects: Mapping[str, Path], folder: Path, exported: set[Path]) -> None:
    """Replace the export's copies with the files that a build sees. Hidden files stay out, since they hold secrets."""
    copies, left_out = folder / PROJECTS, {file.resolve() for file in exported}
    shutil.rmtree(copies, ignore_errors=True)
    copies.mkdir()
    (copies / _IGNORE_FILE).write_text(f"# {MARK}.\n*\n")
    for name, project in projects.items():
        for file in project_files(project):
            source, copy = project / file, copies / name / file
            if source.resolve() not in left_out and not any(part.startswith(".") for part in Path(file).parts):
                copy.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if source.is_dir() else shutil.copy2)(source, copy)


def _is_exported(file: Path) -> bool:
    return file.is_file() and MARK.encode() in file.read_bytes()
