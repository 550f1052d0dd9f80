"""Makes a project's pyproject.toml a spec for `lockgen init`, with an environment for each group that needs one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Document, Origin
from lockgen.base.wording import Note, command_line, listed, suggestion
from lockgen.edit.entry import EITHER
from lockgen.edit.importers.draft import Dependency, Draft
from lockgen.edit.importers.gpu import DEFAULT_CUDA, cuda_version_of
from lockgen.edit.parsing import pip_entry
from lockgen.edit.project_tables import listed_requirements
from lockgen.edit.saving import SpecChange, encode_like
from lockgen.edit.spec_text import with_table
from lockgen.edit.starter import DEFAULT_PYTHON, settings_text, target_table
from lockgen.solver.what_if import Variant, WhatIf, what_if
from lockgen.sources.direct.tree import read_folder
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT, PYPROJECT, is_spec, lock_path_of
from lockgen.spec.load import load_environments, load_spec
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target, numbers

_ROOT = "tool.lockgen."
# Of two groups that exclude each other, one of these stays in the default environment.
_DAILY_GROUPS = ("test", "tests", "testing", "dev")


def is_adoptable(folder: Path) -> bool:
    """Say whether a folder has a pyproject.toml, and a project with a name or with groups."""
    if not (folder / PYPROJECT).is_file():
        return False
    root = Document(folder / PYPROJECT).root
    return bool(root["project"].given or root["dependency-groups"].given or read_folder(folder).metadata.name)


@dataclass
class _Environment:
    groups: list[str]
    targets: list[str]


@dataclass
class Adoption:
    """The `[tool.lockgen]` that is to be added to a pyproject.toml. None of the file's own lines change."""

    path: Path
    settings: Mapping[str, object]
    targets: list[Target]
    without_groups: Sequence[str] = ()
    notes: list[Note] = field(default_factory=list)

    def __post_init__(self) -> None:
        if is_spec(self.path):
            raise InputError(
                f"{self.path} has [tool.lockgen] already", hint=f"run `{command_line('solve', self.path)}`"
            )
        self._original, self._own_text = self.path.read_bytes(), read_text(self.path)
        self._usual = [target.name for target in self.targets]
        self._environments: dict[str, _Environment] = {}
        self._left_out: list[str] = [*map(canonicalize_name, self.without_groups)]
        python = self.settings["python"] or (
            None if read_folder(self.path.parent).metadata.requires_python else DEFAULT_PYTHON
        )
        self.settings = {key: value or None for key, value in {**self.settings, "python": python}.items()}
        groups = load_spec(self.path, text=self._text(None)).groups
        for name in sorted(set(self._left_out) - groups):
            raise InputError(f'{self.path} has no group "{name}"', hint=suggestion(name, groups))
        self._groups = sorted(groups - set(self._left_out), key=lambda name: (name not in _DAILY_GROUPS, name))
        self._part_declared_groups()
        tool = Document(self.path).root["tool"]
        unread = [tool["poetry"]["group"], tool["pdm"]["dev-dependencies"], tool["pixi"], tool["hatch"]["envs"]]
        for value in (*unread, tool["uv"]["constraint-dependencies"], tool["uv"]["override-dependencies"]):
            if value.given:
                text = f"{value.origin}: {'.'.join(map(str, value.key))} is not read; say the same in [tool.lockgen]"
                self.notes.append(Note("warning", text))

    def _part_declared_groups(self) -> None:
        """Give an environment to each group that asks for CUDA, or that uv is told to keep from another."""
        linux = next((target for target in self.targets if target.platform == "linux-64"), None)
        cuda = self._cuda_by_group()
        for group in [group for group in self._groups if group in cuda]:
            self._groups.remove(group)
            if linux is None:
                self._leave_out(group, "asks for CUDA, and the spec has no target for linux-64")
                continue
            is_enough = linux.cuda and numbers(linux.cuda)[0] == numbers(cuda[group])[0]
            gpu = (
                linux if is_enough else replace(linux, name=f"linux-64-cuda{numbers(cuda[group])[0]}", cuda=cuda[group])
            )
            if all(target.name != gpu.name for target in self.targets):
                self.targets.append(gpu)
            self._set_apart(group, [gpu.name], "asks for CUDA")
        for conflict in Document(self.path).root["tool"]["uv"]["conflicts"].items():
            names = {canonicalize_name(item["extra"].text() or item["group"].text() or "") for item in conflict.items()}
            kept, *others = [group for group in self._groups if group in names] or [""]
            for group in others:
                self._groups.remove(group)
                self._set_apart(group, self._usual, f"excludes {kept}")

    def _cuda_by_group(self) -> dict[str, str]:
        draft, found = Draft(self.path.parent), dict[str, str]()
        for each in listed_requirements(self._own_text):
            if each.group != MAIN_GROUP and not (each.requirement.url or each.requirement.marker):
                entry = pip_entry(str(each.requirement), draft.folder, draft.folder)
                version = cuda_version_of(draft, Dependency(EITHER, entry, Origin(str(self.path))))
                if version is not None:
                    found[each.group] = version or found.get(each.group, DEFAULT_CUDA)
        return found

    def fit(self, *, offline: bool, progress: Callable[[str], None]) -> None:
        """Find by solving which groups fit together, and the targets on which each of the others has a solution."""
        spec = load_spec(self.path, text=self._text(None))
        with what_if(spec, offline=offline) as solver:

            def solves(groups: Sequence[str], targets: Sequence[str]) -> bool:
                progress(f"finding the groups that fit together ({', '.join(groups[-3:]) or 'none'})")
                return _solves(solver, _with_groups(spec, groups), targets)

            # If the project itself has no solution, the solve that follows explains why.
            if not solves(self._groups, self._usual) and solves([], self._usual):
                candidates, self._groups = self._groups, []
                for group in candidates:
                    if solves([*self._groups, group], self._usual):
                        self._groups.append(group)
                    elif able := [target for target in self._usual if solves([group], [target])]:
                        lacking = [target for target in self._usual if target not in able]
                        why = f"has no solution on {listed(lacking)}" if lacking else "does not fit the other groups"
                        self._set_apart(group, able, why)
                    else:
                        self._leave_out(group, "has no solution")
            for name, environment in list(self._environments.items()):
                tests = [group for group in self._groups if group in _DAILY_GROUPS][:1]
                if tests and solves([*tests, *environment.groups], environment.targets):
                    environment.groups[:0] = tests
                elif solves([], environment.targets) and not solves(environment.groups, environment.targets):
                    del self._environments[name]
                    self.notes = [note for note in self.notes if note.id != name]
                    self._leave_out(environment.groups[0], "has no solution")

    def _set_apart(self, group: str, targets: Sequence[str], why: str) -> None:
        name = f"{group}-group" if group == DEFAULT_ENVIRONMENT else group
        self._environments[name] = _Environment([group], list(targets))
        self.notes.append(Note("note", f"the group {group} {why}, so it has its own environment", id=name))

    def _leave_out(self, group: str, why: str) -> None:
        self._left_out.append(group)
        how = "add it to `groups` in [tool.lockgen.environments.default], and `lockgen solve` says more"
        self.notes.append(Note("warning", f"the group {group} is in no environment, since it {why}; {how}"))

    def _text(self, environments: Mapping[str, _Environment] | None) -> str:
        used = {name for environment in environments.values() for name in environment.targets} if environments else None
        targets = [target for target in self.targets if used is None or target.name in used]
        tables = [settings_text(self.settings), *(target_table(target, _ROOT) for target in targets)]
        for name, environment in environments.items() if environments else ():
            narrowed = environment.targets if len(environment.targets) < len(targets) else None
            tables.append(
                f"[{_ROOT}environments.{name}]\n{settings_text({'groups': environment.groups, 'targets': narrowed})}"
            )
        return with_table(self._own_text, ["tool", "lockgen"]) + "\n".join(tables)

    def change(self, *, force: bool) -> SpecChange:
        """Return the new contents of the file, ready to be solved and saved."""
        default = {DEFAULT_ENVIRONMENT: _Environment(self._groups, self._usual)}
        text = self._text({**default, **self._environments} if self._environments or self._left_out else None)
        data = encode_like(self._original, text)
        first, *others = (SpecChange(spec, data, self._original) for spec in load_environments(self.path, text=text))
        if not force and (lock := lock_path_of(self.path)).exists():
            raise InputError(f"{lock} exists already", hint="pass --force")
        return replace(first, notes=self.notes, others=others)


def _with_groups(spec: Spec, groups: Sequence[str]) -> Spec:
    targets = (
        replace(
            wanted, python_entries=tuple(each for each in wanted.python_entries if each.group in (MAIN_GROUP, *groups))
        )
        for wanted in spec.targets
    )
    return replace(spec, targets=tuple(targets))


def _solves(solver: WhatIf, spec: Spec, targets: Sequence[str]) -> bool:
    minors = solver.wait(solver.minors(spec, spec.select(targets)))
    return any(solver.wait(solver.failing_target(Variant(spec, minor), targets)) is None for minor in reversed(minors))
