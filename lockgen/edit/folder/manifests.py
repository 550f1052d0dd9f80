"""Chooses which of a folder's files declare its requirements, and reads them into a draft."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError, SystemFault
from lockgen.base.names import MAIN_GROUP
from lockgen.code.modules import providers_of
from lockgen.code.scan import Scan, group_by_path
from lockgen.edit.entry import CONDA, PYPI
from lockgen.edit.folder.dumps import distribution_of, holds_its_dependencies, is_all_pinned
from lockgen.edit.folder.package import OwnPackage, find_package
from lockgen.edit.importers import seeds
from lockgen.edit.importers.conda_export import pinned_version
from lockgen.edit.importers.draft import Dependency, Draft
from lockgen.edit.importers.foreign_locks import ForeignLock
from lockgen.edit.importers.project import ImportedProject, read_source
from lockgen.edit.importers.requirements import source_text
from lockgen.edit.importers.setup_files import script_metadata
from lockgen.spec.discovery import lock_path_of

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_REQUIREMENTS = re.compile(r"(.*[/_.-])?(requirements?|reqs)([/_.-].*)?\.(txt|in)", re.IGNORECASE)
_ENVIRONMENT = re.compile(r"(.*/)?([\w.-]*(environment|conda)[\w.-]*|env)\.ya?ml|environments/[^/]+\.ya?ml")
_NOT_READ = ("Pipfile", "meta.yaml")
# The words in a file's name that say which group it is for.
_GROUP_WORDS = {"dev": "dev", "develop": "dev", "lint": "dev", "test": "test", "tests": "test", "doc": "docs"}
_GROUP_WORDS |= {"docs": "docs", "examples": "examples"}
# The words that a file's name may have and still be for every machine.
_PLAIN_WORDS = {"requirements", "requirement", "reqs", "environment", "environments", "env", "conda", "base", "main"}
_PLAIN_WORDS |= {"common", "core", "pip"}
_FROZEN_WORDS = {"freeze", "frozen", "lock", "locked", "pinned", "exact"}


@dataclass
class Manifests:
    """What was made of a folder's declaring files."""

    used: list[str] = field(default_factory=list)
    # The files that were not used, each with the reason.
    passed_over: dict[str, str] = field(default_factory=dict)
    # The requirements of a frozen file that gave only pins.
    frozen: list[Dependency] = field(default_factory=list)
    package: OwnPackage | None = None


def read_manifests(project: ImportedProject, scan: Scan) -> Manifests:
    """Read the folder's declaring files into the project's draft. A file or a line that is wrong becomes a warning."""
    return _ManifestReader(project, scan).read()


class _ManifestReader:
    def __init__(self, project: ImportedProject, scan: Scan) -> None:
        self._project, self._draft, self._scan = project, project.draft, scan
        self._found = Manifests()
        # Each candidate is first read into a draft of its own, to see what kind of file it is.
        self._previews: dict[PurePosixPath, Draft] = {}

    def read(self) -> Manifests:
        candidates = [file for file in self._scan.files if _is_manifest(file) or self._is_conda_file(file)]
        home = _home_folder(candidates)
        for file in candidates:
            if file.name in _NOT_READ:
                self._pass_over(file, "lockgen does not read such a file in a folder")
            elif _folder_of(file) != home:
                self._pass_over(file, "in a subfolder")
            else:
                self._preview(file)
        self._read_project_files(home)
        self._read_lists()
        self._read_scripts()
        locks = seeds.locks_beside(self._scan.folder / home / "pyproject.toml")
        locks = [lock for lock in locks if lock != lock_path_of(self._project.path)]
        if locks and self._project.choices.find_lock:
            try:
                self._project.seed_from_lock(locks[0])
            except InputError as error:
                self._warn_unreadable(error)
        # Without its own index, a private name would be taken from the public one.
        if self._draft.unusable_sources:
            raise InputError(self._draft.unusable_sources)
        # In a folder, any other line that cannot be imported is no reason to give up.
        for problem in self._draft.problems:
            self._draft.warn(None, "; ".join([f"passed over {problem.message}", *problem.hints]))
        self._draft.problems.clear()
        _drop_repeats(self._draft)
        return self._found

    def _is_conda_file(self, file: PurePosixPath) -> bool:
        """Say whether a YAML file at the top is a conda environment, though it is named after something else."""
        if file.suffix not in (".yml", ".yaml") or len(file.parts) > 1 or "-lock." in file.name:
            return False
        with contextlib.suppress(InputError):
            text = source_text(self._scan.folder / file)
            return all(re.search(rf"^{key}:", text, re.MULTILINE) for key in ("channels", "dependencies"))
        return False

    def _preview(self, file: PurePosixPath) -> None:
        preview = Draft(self._draft.folder, self._draft.offline, of_folder=True)
        try:
            read_source(preview, self._scan.folder / file, None, self._project.choices.pixi_environment)
        except InputError as error:
            # A file of this name may well be something else than a conda environment.
            if file.stem != "env":
                hint = "repair or delete that file, or name the files to import in place of the folder"
                raise InputError([each._replace(hints=(*each.hints, hint)) for each in error.problems]) from error
            self._warn_unreadable(error)
        else:
            self._previews[file] = preview

    def _read(self, file: PurePosixPath, group: str | None = None) -> None:
        read_source(self._draft, self._scan.folder / file, group, self._project.choices.pixi_environment)
        self._found.used.append(str(file))

    def _read_project_files(self, home: PurePosixPath) -> None:
        """Read pyproject.toml, setup.py and setup.cfg, which together describe one project."""
        present = [home / name for name in _PROJECT_FILES if home / name in self._previews]
        previews = {file: self._previews.pop(file) for file in present}
        declaring = [file for file in present if previews[file].deps or previews[file].name]
        if not declaring:
            for file in present:
                if file.name == "setup.py":
                    self._draft.problems += previews[file].problems
                self._pass_over(file, "declares no requirements")
            return
        self._read(declaring[0])
        cited = {origin.file for _, origin in self._draft.python} | {dep.origin.file for dep in self._draft.deps}
        if used := [str(file) for file in present if str(self._scan.folder / file) in cited]:
            self._found.used = used
        self._found.package = find_package(self._scan, home, self._draft)
        if self._found.package and not self._found.package.lists_requirements:
            self._draft.deps = [
                replace(dep, of_package=dep.group == MAIN_GROUP and dep.table == PYPI) for dep in self._draft.deps
            ]

    def _read_lists(self) -> None:
        """Read the requirements and environment files. Of alternatives for one group, only the plainest counts."""
        by_group: dict[str, list[PurePosixPath]] = {}
        for file in sorted(self._previews, key=_plainest_first):
            group = next((_GROUP_WORDS[word] for word in _words(file) if word in _GROUP_WORDS), MAIN_GROUP)
            by_group.setdefault(group, []).append(file)
        for group, files in sorted(by_group.items(), key=lambda item: item[0] != MAIN_GROUP):
            record = (self._record_of_others(files) or self._dump_among(files)) if group == MAIN_GROUP else None
            if record:
                self._use_as_pins(record)
                files.remove(record)
            chosen: list[PurePosixPath] = []
            for file in files:
                # An environment file and a requirements file may add to each other, but two of a kind are variants.
                is_new_kind = all(_is_for_conda(file) != _is_for_conda(other) for other in chosen)
                is_only_choice = not chosen and not any(dep.group == group for dep in self._draft.deps)
                is_second_record = record and _is_frozen(file, self._previews[file])
                if is_new_kind and not is_second_record and (is_only_choice or not _variant_words(file)):
                    chosen.append(file)
                    self._read(file, None if group == MAIN_GROUP else group)
            cited = {dep.origin.file for dep in self._draft.deps}
            for file in files:
                if file not in chosen and str(self._scan.folder / file) not in cited:
                    self._pass_over(
                        file, "an alternative" if _distributions(self._previews[file]) else "names no packages"
                    )

    def _record_of_others(self, files: list[PurePosixPath]) -> PurePosixPath | None:
        """Return a frozen file that pins most of what the loose files ask for, if there is one."""
        frozen = [file for file in files if _is_frozen(file, self._previews[file])]
        loose = _main_names(self._draft).union(
            *(_main_names(self._previews[file]) for file in set(files) - set(frozen))
        )
        for file in frozen:
            if loose and len(loose & _main_names(self._previews[file])) * 2 >= len(loose):
                return file
        return None

    def _dump_among(self, files: list[PurePosixPath]) -> PurePosixPath | None:
        """Return an export, or a freeze that holds its own dependencies. With no code, a list is all there is.

        Of several, the one that has the most of what the code imports is taken.
        """
        uses = self._scan.third_party_imports()
        imported = {name for use in uses for name in (*providers_of(use.name), canonicalize_name(use.top_module))}
        drafts = [self._draft, *self._previews.values()]
        has_pages = any(draft.find_links for draft in drafts)
        for file in sorted(
            files if uses else (), key=lambda file: -len(imported & _distributions(self._previews[file]))
        ):
            preview = self._previews[file]
            can_ask = self._project.choices.will_lock and _is_frozen(file, preview)
            # A page or an index that cannot be read is reported later, where it is known which line names it.
            with contextlib.suppress(InputError, *([SystemFault] if has_pages else [])):
                if preview.export or (can_ask and holds_its_dependencies(preview, imported, drafts)):
                    return file
        return None

    def _use_as_pins(self, file: PurePosixPath) -> None:
        """Take a frozen file's versions, its sources and its Python, but none of its lines as an entry."""
        draft, count = self._draft, len(self._draft.deps)
        earlier_notes = list(draft.notes)
        self._read(file)
        frozen = [*(draft.export.packages if draft.export else ()), *draft.deps[count:]]
        self._found.frozen = draft.dumped = frozen
        del draft.deps[count:]
        draft.export, draft.hashes = None, {}
        draft.notes[:] = [note for note in draft.notes if note in earlier_notes or not note.about]
        versions = []
        for dep in frozen:
            version = pinned_version(dep.entry)
            if version and dep.entry.name == "python":
                draft.python_in_use = draft.python_in_use or ".".join(version.split(".")[:2])
            elif version:
                versions.append((distribution_of(dep), version.partition("+")[0], dep.entry.text("marker")))
        if self._project.choices.find_lock and self._project.choices.will_lock:
            self._project.seed_from_pins(self._scan.folder / file, ForeignLock.of(versions))

    def _read_scripts(self) -> None:
        for file in self._scan.scripts_with_metadata:
            try:
                if script_metadata(self._scan.folder / file, source_text(self._scan.folder / file)):
                    self._read(file, self._scan.group_of(file))
            except InputError as error:
                self._warn_unreadable(error)

    def _pass_over(self, file: PurePosixPath, reason: str) -> None:
        self._found.passed_over[str(file)] = reason

    def _warn_unreadable(self, error: InputError) -> None:
        self._draft.warn(None, f"passed over {error.problems[0].message}")


def _is_manifest(file: PurePosixPath) -> bool:
    if file.name in (*_PROJECT_FILES, *_NOT_READ, "pixi.toml"):
        return True
    # Deep in a project, env.yaml is likelier to configure a simulator than conda.
    is_environment = _ENVIRONMENT.fullmatch(str(file)) and len(file.parts) < 3 and "-lock." not in file.name
    return bool(is_environment or _REQUIREMENTS.fullmatch(str(file)))


def _folder_of(file: PurePosixPath) -> PurePosixPath:
    """Return the folder that a manifest speaks for. `requirements/base.txt` speaks for the folder above it."""
    return file.parent.parent if file.parent.name in ("requirements", "environments") else file.parent


def _home_folder(manifests: Iterable[PurePosixPath]) -> PurePosixPath:
    """Return the top folder or, if that has no manifest, the only folder of the main code that has one."""
    folders = {_folder_of(file) for file in manifests if group_by_path(file) == MAIN_GROUP}
    return folders.pop() if len(folders) == 1 else PurePosixPath()


def _words(file: PurePosixPath) -> list[str]:
    return re.findall(r"[a-z0-9]+", file.stem.lower())


def _variant_words(file: PurePosixPath) -> set[str]:
    """Return the words, such as "gpu", that make a file one of several alternatives."""
    return set(_words(file)) - _PLAIN_WORDS - _FROZEN_WORDS - _GROUP_WORDS.keys() - {"pixi"}


def _is_for_conda(file: PurePosixPath) -> bool:
    return file.suffix in (".yml", ".yaml", ".toml")


def _plainest_first(file: PurePosixPath) -> tuple[object, ...]:
    variants = _variant_words(file)
    return bool(variants), "cpu" not in variants, file.name != "pixi.toml", len(str(file)), file


def _main_names(draft: Draft) -> set[str]:
    deps = [*draft.deps, *(draft.export.packages if draft.export else ())]
    return {str(canonicalize_name(dep.entry.name)) for dep in deps if dep.group == MAIN_GROUP} - {"pip"}


def _distributions(draft: Draft) -> set[str]:
    return set(map(distribution_of, (*draft.deps, *(draft.export.packages if draft.export else ()))))


def _is_frozen(file: PurePosixPath, preview: Draft) -> bool:
    """Tell whether a file is a record of one environment, as `pip freeze`, pip-compile and `conda env export` write."""
    return bool(preview.export) or (is_all_pinned(preview) and file.suffix != ".in")


def _drop_repeats(draft: Draft) -> None:
    """Where two files name one package, keep the second line only if it says more and does not contradict the first."""
    kept: dict[tuple[object, ...], list[Dependency]] = {}
    for dep in draft.deps:
        earlier = kept.setdefault((dep.entry.name, dep.table, dep.group, dep.entry.text("marker"), dep.platforms), [])
        if (
            not earlier
            or dep.entry.is_direct
            or dep.entry.changed(version=None) != earlier[0].entry.changed(version=None)
        ):
            earlier.append(dep)
            continue
        first, bounds = earlier[0], [other.entry.text("version") or "" for other in (earlier[0], dep)]
        if dep.table == CONDA:
            earlier += [dep] if bounds[0] != bounds[1] else []
            continue
        first_range, own_range = (SpecifierSet(bound).to_range() for bound in bounds)
        if first_range.is_disjoint(own_range):
            text = f"{dep.entry.name} {bounds[1]} is passed over, as it contradicts {bounds[0]} at {first.origin}"
            draft.warn(dep.origin, text)
        elif not first_range.is_subset(own_range):
            earlier.append(dep)
    draft.deps = [dep for deps in kept.values() for dep in deps]
