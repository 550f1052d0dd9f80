"""Imports a folder: reads it, finds a day and a Python on which it solves, and writes the spec and the account."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError, NoSolutionError, Problem, SystemFault
from lockgen.base.facts import is_kind
from lockgen.base.names import MAIN_GROUP
from lockgen.base.wording import Level, Note, counted, listed, some_names
from lockgen.code.modules import is_well_known
from lockgen.code.scan import scan_folder
from lockgen.declared.metadata import python_bound
from lockgen.edit.entry import CONDA, EITHER, Entry
from lockgen.edit.folder import dating
from lockgen.edit.folder.dumps import distribution_of
from lockgen.edit.folder.fitting import Fit, Fitter
from lockgen.edit.folder.imports import add_imported
from lockgen.edit.folder.manifests import read_manifests
from lockgen.edit.importers.draft import EVERYWHERE, OVERRIDES, Dependency
from lockgen.edit.importers.layout import allowed_minors
from lockgen.edit.importers.project import Choices, ImportedProject
from lockgen.edit.parsing import local_location
from lockgen.edit.saving import SpecChange, check_new_spec_path
from lockgen.host.probe import Host
from lockgen.lock.model import Lock
from lockgen.solver.changes import Change, Kind, is_same_entry
from lockgen.solver.what_if import what_if
from lockgen.spec.model import CondaEntry, PythonEntry, Spec
from lockgen.spec.targets import Target

_MOST_PINS_TO_DATE = 60


class FolderImport:
    """The import of one folder. Making it reads the folder, `fit` searches, and `change` gives the spec to save."""

    def __init__(self, folder: Path, path: Path, host: Host, choices: Choices, *, force: bool) -> None:
        self._replaces = check_new_spec_path(path, force=force)
        self.project = ImportedProject(path, host, choices)
        self.draft = draft = self.project.draft
        draft.of_folder = True
        self._scan = scan = scan_folder(folder)
        self._manifests = read_manifests(self.project, scan)
        if not (scan.imports or self._manifests.used):
            message = f"{folder} has no Python file, notebook or list of requirements"
            hint = "name the folder that holds the code; data folders and what git ignores are not read"
            raise InputError(message, hint=hint)
        self._added, self._unknown = add_imported(draft, scan, self._manifests, choices)
        self.package = self._manifests.package
        self._take_over_editable_entry()
        self._declared = [dep for dep in draft.deps if dep.of_package]
        self.project.choose_settings(folder)
        if self.package and [dep for dep in draft.deps if dep.of_package] != self._declared:
            self.list_package_requirements()
        if scan.imports and not choices.check:
            self.project.set_check("imports", "imports", local_location(str(folder.resolve()), folder, draft.folder))
        self.targets = self.project.targets
        self._date = dating.date_of_files(scan)
        if choices.as_of:
            self._date = dating.Dating(draft.as_of or dating.today(), "--as-of")
        self._preferred_python = self.project.python
        before_3_11 = self.project.python & SpecifierSet("<3.11")
        if scan.with_array_defaults and allowed_minors(before_3_11):
            self._preferred_python = before_3_11
        minors = [f"3.{minor}" for minor in allowed_minors(self._preferred_python)]
        self.python = dating.pythons_for(self._date.day, minors, self.project.python_in_use)[0]
        self.set_day(self._date.day, f"the day of {self._date.reason}")
        self.set_python(self.python, self._python_reason())

    def _take_over_editable_entry(self) -> None:
        """Remove a line such as `-e .` from the draft, since the package gets an entry anyway."""
        if self.package:
            own = [dep for dep in self.draft.deps if dep.entry.name == self.package.name and not dep.of_package]
            extras = {extra for dep in own for extra in dep.entry.extras if dep.group == MAIN_GROUP}
            self.draft.deps = [
                replace(dep, group=MAIN_GROUP) if dep.group in extras else dep
                for dep in self.draft.deps
                if dep not in own
            ]

    def list_package_requirements(self) -> None:
        """Make the spec list the package's requirements, because they differ from what the package says."""
        if self.package:
            self.package.lists_requirements = True
            self.draft.deps = [replace(dep, of_package=False) for dep in self.draft.deps]

    def set_day(self, day: datetime.date, reason: str) -> None:
        """Set `as-of`, with the reason as its comment. Today needs no `as-of`."""
        self.draft.as_of = day if day < dating.today() else None
        self.draft.setting_comments["as-of"] = reason

    def set_python(self, minor: str, reason: str) -> None:
        """Set the Python, with the reason as its comment."""
        self.python = minor
        self.draft.setting_comments["python"] = reason

    @property
    def python_limit(self) -> SpecifierSet:
        """Return the Pythons that a search may choose from. Only the user and an installed package can rule one out."""
        if self.project.choices.python:
            return self.project.python
        limit = python_bound(self.package.requires_python if self.package else None)
        return limit if allowed_minors(limit) else SpecifierSet()

    def _python_reason(self) -> str:
        minor, project = self.python, self.project
        every_minor = [f"3.{number}" for number in allowed_minors(SpecifierSet())]
        stated = [f"3.{number}" for number in allowed_minors(project.python)]
        ideal = dating.pythons_for(self._date.day, every_minor)[0]
        if project.choices.python:
            return "as --python asks"
        if minor == project.python_in_use:
            return "the one that the project's files were made with"
        if minor not in stated:
            return f"the files ask for Python {project.python}, with which the packages do not solve"
        if self._scan.with_array_defaults and minor == "3.10" != ideal:
            return (
                f"the last in which a field may have an array as its default, as in {self._scan.with_array_defaults[0]}"
            )
        if minor == ideal and not dating.was_released(minor, self._date.day - dating.YEAR):
            return "the oldest that lockgen locks"
        if minor == ideal:
            return f"it was a year or so old on {self._date.day}"
        if self.draft.python and minor == dating.pythons_for(self._date.day, stated)[0]:
            return f"as {self.draft.python[0][1]} asks for Python {project.python}"
        return f"the nearest to {ideal} with which the packages solve"

    def spec_for_search(self, deps: Sequence[Dependency]) -> Spec:
        """Return a spec with these entries, for any Python within the limit."""
        draft = replace(self.draft, deps=list(deps), notes=[])
        return self.project.lay_out(draft, self.python_limit, self.targets)

    def fit(self, progress: Callable[[str], None]) -> None:
        """Find the Python and the pins to lift, and put them in the draft."""
        choices, seed = self.project.choices, self.project.seed
        self._require_live_links()
        if not choices.as_of:
            progress("dating the pins")
            self._date_by_pins(self.spec_for_search(self.draft.deps))
            self.set_day(self._date.day, f"the day of {self._date.reason}")
        whole = self.spec_for_search(self.draft.deps)
        # A second target for a GPU has its turn last, so that it cannot cost the others a pin.
        gpu = self.targets[-1] if self.draft.second_target else None
        spec = replace(
            whole, targets=tuple(wanted for wanted in whole.targets if not gpu or wanted.target.name != gpu.name)
        )
        with what_if(whole, offline=choices.offline, pins_from=[seed] if seed else []) as solver:
            solver.progress = progress
            fitter = Fitter(solver, spec, self._date.day, self._preferred_python, self.project.python_in_use, progress)
            fit = fitter.fit()
            if fit is None:
                return  # The solve that follows fails too, and explains why.
            self._leave_out_targets(fit)
            spec = replace(
                spec, targets=tuple(each for each in spec.targets if each.target.name not in fit.unreachable)
            )
            for change in sorted(fit.changes, key=lambda change: change.kind):
                self._apply(change, spec)
            self.python = fit.python
            self.set_python(fit.python, self._python_reason())
            if gpu:
                self._fit_gpu_target(fitter, gpu)

    def _fit_gpu_target(self, fitter: Fitter, gpu: Target) -> None:
        whole = self.spec_for_search(self.draft.deps)
        spec = replace(whole, targets=whole.select([gpu.name]))
        found = fitter.fit_gpu_target(spec, self.python)
        self.targets = [target for target in self.targets if target != gpu]
        if found is None:
            self.draft.deps = [dep for dep in self.draft.deps if not dep.gpu]
            text = f"{gpu.name} is not a target, as the code's packages cannot be locked for a GPU"
            self.draft.closing_comments.append(f"{text}.")
            self.draft.warn(None, f"{text}; an import with --cuda {gpu.cuda} says why")
            return
        cuda, changes = found
        self.targets.append(replace(gpu, cuda=cuda))
        if cuda != gpu.cuda:
            self.draft.warn(None, f'{gpu.name} has cuda = "{cuda}" after all, as nothing can be locked for {gpu.cuda}')
        for change in sorted(changes, key=lambda change: change.kind):
            self._apply(change, spec, on_gpu=gpu)

    def _require_live_links(self) -> None:
        """Stop at a page of wheels that cannot be read. Without it, a private name would come from a public index."""
        for location, origin in self.draft.find_links.items():
            try:
                spec = replace(self.spec_for_search([]), indexes=(), find_links=(location,))
                dating.index_listings(spec, ["pip"], offline=self.draft.offline)
            except (SystemFault, InputError) as error:
                cause = error.problems[0]
                hint = "if the page is gone for good and the index has the same packages, delete that line"
                message = f"{origin}: find-links {location} cannot be read"
                raise type(error)([Problem(message, (cause.message,), (*cause.hints, hint))]) from error

    def _date_by_pins(self, spec: Spec) -> None:
        entries = [dep for dep in self.draft.deps if dep.group == MAIN_GROUP and not dep.entry.is_direct]
        entries = [dep for dep in entries if dep not in self._added]
        if self.project.seed:
            # Of conda's names, only those of well-known distributions may be asked of an index.
            frozen = [dep for dep in self._manifests.frozen if dep.table != CONDA or is_well_known(dep.entry.name)]
            frozen = [dep for dep in frozen if not (dep.entry.is_direct or is_kind(dep.entry.name, "never-dated"))]
            entries = frozen[:: len(frozen) // _MOST_PINS_TO_DATE + 1] or entries
        pinned = [canonicalize_name(dep.entry.name) for dep in entries if dep.entry.text("version")]
        listings = dating.index_listings(spec, pinned, offline=self.draft.offline)
        self._date = dating.date_of_pins(entries, listings, self._date.day) or self._date

    def _apply(self, change: Change, spec: Spec, on_gpu: Target | None = None) -> None:
        """Make one of the search's changes in the draft, or only for the target `on_gpu`, and tell the user."""
        old, new = change.entry, change.replacement
        assert old
        having = []
        for wanted in spec.select(change.targets):
            if any(is_same_entry(old, entry) for entry in wanted.entries):
                having.append(wanted.target)
        is_everywhere = len(having) in (0, len(spec.targets))
        platforms = EVERYWHERE if is_everywhere else frozenset(target.platform for target in having)
        if on_gpu:
            self._set_apart_for_gpu(old.name, old.group)
        if change.kind is Kind.BOUND and new:
            bound = new.version if isinstance(new, CondaEntry) else str(new.specifier)
            reason = f"nothing meets it {f'on {on_gpu.name}' if on_gpu else 'beside the other packages'}"
            self.lift(old.name, old.group, bound, reason, platforms, only_gpu=bool(on_gpu))
            return
        where = "" if is_everywhere and not on_gpu else f" on {listed(target.name for target in having)}"
        if new is None:
            text = f"left out {old}{where}: no release of it can be locked beside the other packages"
            text += "" if old.group == MAIN_GROUP else f"; only the group {old.group} needs it"
            self.draft.closing_comments.append(f"Left out{where}, as it could not be locked: {old}")
        elif change.kind is Kind.SOURCE:
            text = f"{old.name} is taken from {'conda' if isinstance(new, CondaEntry) else 'any source'}{where}"
        else:
            text = f"{new} stands in for {old}{where}, which cannot be locked"

        def edit(dep: Dependency) -> Dependency | None:
            if new is None:
                return None
            if change.kind is Kind.SOURCE:
                entry = Entry.of(new.name, marker=dep.entry.text("marker"))
                return replace(dep, table=CONDA if isinstance(new, CondaEntry) else EITHER, entry=entry)
            assert isinstance(old, PythonEntry) and isinstance(new, PythonEntry)
            extras = tuple(extra for extra in dep.entry.extras if extra not in old.extras - new.extras)
            return replace(dep, entry=Entry(new.name, dep.entry.fields).changed(extras=extras), comment=f"was {old}")

        edited = self._edit(old.name, old.group, platforms, edit, only_gpu=bool(on_gpu))
        if any(dep.of_package for dep in edited):
            self.list_package_requirements()
        is_minor = old.group != MAIN_GROUP or change.kind is Kind.SOURCE
        self.draft.note(edited[0].origin if edited else None, text, "note" if is_minor else "warning")

    def _set_apart_for_gpu(self, name: str, group: str) -> None:
        """Give the GPU's target its own copy of a shared entry, so that the copy can change alone."""
        shared = [dep for dep in self.draft.deps if (dep.entry.name, dep.group, dep.gpu) == (name, group, None)]
        if any(dep.of_package for dep in shared):
            self.list_package_requirements()
            self._set_apart_for_gpu(name, group)
            return
        others = [dep for dep in self.draft.deps if dep not in shared]
        self.draft.deps = [*others, *(replace(dep, gpu=gpu) for dep in shared for gpu in (False, True))]

    def lift(
        self,
        name: str,
        group: str,
        bound: str,
        reason: str,
        platforms: frozenset[str] = EVERYWHERE,
        *,
        only_gpu: bool = False,
    ) -> None:
        """Give a package another bound, with a comment in the spec and a line for the user."""

        def edit(dep: Dependency) -> Dependency:
            comment = f"lifted from {_bound_text(dep)}: {reason}"
            return replace(dep, entry=dep.entry.changed(version=bound, build=None), comment=comment)

        edited = [dep for dep in self._edit(name, group, platforms, edit, only_gpu=only_gpu) if _bound_text(dep)]
        if edited:
            text = f"lifted {name} {_bound_text(edited[0])} to {bound or 'any version'}: {reason}"
            self.draft.note(edited[0].origin, text, "warning" if group == MAIN_GROUP else "note")

    def _edit(
        self,
        name: str,
        group: str,
        platforms: frozenset[str],
        edit: Callable[[Dependency], Dependency | None],
        *,
        only_gpu: bool,
    ) -> list[Dependency]:
        """Edit or remove a package's entries on some platforms. Return those entries as they were."""
        edited, result = [], []
        for dep in self.draft.deps:
            is_meant = (dep.entry.name, dep.group) == (name, group) and dep.platforms & platforms
            if not is_meant or dep.table == OVERRIDES or (only_gpu and not dep.gpu):
                result.append(dep)
                continue
            edited.append(dep)
            elsewhere = dep.platforms - platforms
            if any(target.platform in elsewhere for target in self.targets):
                result.append(replace(dep, platforms=elsewhere))
            if new := edit(dep):
                result.append(replace(new, platforms=dep.platforms & platforms))
        self.draft.deps = result
        return edited

    def _leave_out_targets(self, fit: Fit) -> None:
        own = self.project.host.platform
        if own in fit.unreachable:
            reachable = {target.platform for target in self.targets}.difference(fit.unreachable)
            others = " ".join(f"--platform {platform}" for platform in sorted(reachable))
            message = f"{listed(entry.name for entry in fit.unreachable[own])} cannot be locked for {own}"
            raise NoSolutionError(
                f"{message}, which is this machine's platform", hint=f"`{others}` locks for the others"
            )
        self.targets = [target for target in self.targets if target.name not in fit.unreachable]
        for name, entries in fit.unreachable.items():
            lacking = listed(entry.name for entry in entries)
            text = f"{name} is not a target, as {lacking} cannot be locked for it"
            self.draft.closing_comments.append(f"{text}.")
            self.draft.warn(None, f"{text}; to have it, add [targets.{name}] and keep {lacking} to the other targets")

    def _final_entries(self) -> list[Dependency]:
        """Return the spec's entries. The package's own requirements come with it, so only lifted ones are written."""
        entries = [self.package.as_dependency()] if self.package else []
        for dep in self.draft.deps:
            if not dep.of_package:
                entries.append(dep)
            elif dep not in self._declared:
                bound = Entry.of(dep.entry.name, version=dep.entry.text("version") or ">=0")
                entries.append(replace(dep, table=OVERRIDES, entry=bound))
        return entries

    def change(self) -> SpecChange:
        """Return the spec as it now stands, with the account of the import as its notes."""
        # An override applies to every target, so it cannot lift a pin for only some.
        if any(dep.of_package and (dep.platforms != EVERYWHERE or dep.gpu is not None) for dep in self.draft.deps):
            self.list_package_requirements()
        sources = [*self._manifests.used, *(["the code's imports"] if self._added or not self._manifests.used else [])]
        draft = replace(self.draft, deps=self._final_entries(), notes=[])
        python = SpecifierSet(f"=={self.python}.*") & self.python_limit
        if python.contains(f"{self.python}.0") and python.contains(f"{self.python}.99"):
            python = SpecifierSet(f"=={self.python}.*")
        spec = self.project.lay_out(draft, python, self.targets, sources)
        text = self.project.text.encode()
        notes = [*self._account(), *self.draft.notes]
        # Holding every package back is the purpose of `as-of`, so the solver need not point that out.
        change = SpecChange(spec, text, self._replaces, notes, needless_notes=("held-back",))
        return replace(change, seed=self.project.seed, review=self._review)

    def _account(self) -> Iterable[Note]:
        scan, manifests, comments = self._scan, self._manifests, self.draft.setting_comments
        code = f"the imports of {counted(len(scan.imports), 'file')} of code"
        yield Note("note", f"read {listed([*manifests.used, code])}")
        if manifests.passed_over:
            yield Note(
                "note", f"passed over {some_names(f'{file} ({why})' for file, why in manifests.passed_over.items())}"
            )
        if scan.unreadable:
            faults = some_names((f"{file} ({fault})" for file, fault in scan.unreadable.items()))
            yield Note("warning", f"passed over what does not parse: {faults}")
        level: Level = "warning" if self._date.is_a_guess else "note"
        if self.draft.as_of:
            yield Note(level, f"versions are as of {self.draft.as_of}: {comments['as-of']}")
        else:
            yield Note(level, f"versions are today's: {comments['as-of']}")
        yield Note("note", f"Python is {self.python}: {comments['python']}")
        if self.package:
            yield Note("note", f"{self.package.name} itself is an editable entry")
        kept = {(dep.entry.name, dep.group) for dep in self.draft.deps}
        for group in dict.fromkeys(dep.group for dep in self._added):
            names = [dep.entry.name for dep in self._added if dep.group == group and (dep.entry.name, group) in kept]
            where = "" if group == MAIN_GROUP else f" to the group {group}"
            if names:
                yield Note("note", f"added{where} from imports: {listed(sorted(names))}")
        if not self.project.choices.will_lock:
            yield from self._unknown_imports(())
            yield from self._left_out({dep.entry.name for dep in self.draft.deps})

    def _review(self, lock: Lock) -> Sequence[Note]:
        locked = {name for target in lock.targets for package in target.packages for name in package.names}
        return [*self.project.review(lock), *self._unknown_imports(locked), *self._left_out(locked)]

    def _left_out(self, kept: Collection[str]) -> Iterable[Note]:
        frozen = self._manifests.frozen
        unused = [dep.entry.name for dep in frozen if distribution_of(dep) not in kept and dep.entry.name != "python"]
        if unused:
            what = f"{counted(len(unused), 'package')} of {frozen[0].origin.file} that the code does not need"
            yield Note(
                "note", f"left out {what}: {some_names(sorted(unused, key=lambda name: not is_well_known(name)))}"
            )

    def _unknown_imports(self, locked: Collection[str]) -> Iterable[Note]:
        places = []
        for use in self._unknown:
            if canonicalize_name(use.top_module) not in locked:
                places.append(f"{use.top_module} ({use.file}{'' if use.file.suffix == '.ipynb' else f':{use.line}'})")
        if places:
            text = f"no well-known distribution provides {listed(places)}"
            yield Note("warning", f"{text}; lockgen never guesses a name, so add what you know with `lockgen add`")


def _bound_text(dep: Dependency) -> str:
    return " ".join(filter(None, (dep.entry.text("version"), dep.entry.text("build"))))
