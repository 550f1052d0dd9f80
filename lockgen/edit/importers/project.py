"""From the files of a project to a spec and the pins for its first solve. Nothing is written here."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from lockgen.base.errors import InputError, LockgenError, Problem
from lockgen.base.files import read_text
from lockgen.base.toml import Origin
from lockgen.base.wording import Note, listed, suggestion
from lockgen.edit import credentials
from lockgen.edit.importers import addresses, seeds
from lockgen.edit.importers.draft import Draft, group_name
from lockgen.edit.importers.formats import is_lock, read_source
from lockgen.edit.importers.layout import spec_text
from lockgen.edit.importers.placement import Placement, allowed_minors
from lockgen.edit.importers.portability import Porting
from lockgen.edit.spec_text import value_of
from lockgen.edit.starter import DEFAULT_PYTHON, default_platforms, fitted_to, known_platforms, lowered_floor
from lockgen.host.probe import Host
from lockgen.lock.model import Lock
from lockgen.solver.explain.notes import merged
from lockgen.spec.interpreter import minor_of
from lockgen.spec.load import load_spec
from lockgen.spec.model import LOCK_SUFFIX, Spec
from lockgen.spec.targets import Target


@dataclass(frozen=True)
class Choices:
    """What the user decides, where the files do not or should not."""

    python: str | None = None
    platforms: Sequence[str] = ()
    pixi_environment: str | None = None
    without_groups: Collection[str] = ()
    # Use a conda-lock file that lies beside the first file.
    find_lock: bool = True
    will_lock: bool = True
    offline: bool = False


@dataclass
class ImportedProject:
    """`read` fills in the text of the spec, and the lock that seeds its pins."""

    path: Path
    host: Host
    choices: Choices = field(default_factory=Choices)
    text: str = ""
    seed: Lock | None = None

    def __post_init__(self) -> None:
        self._draft = Draft(self.path.parent)
        self._origins: dict[int, Origin] = {}
        self._seed_name = ""
        self._complete: Collection[str] = ()

    @property
    def notes(self) -> list[Note]:
        return self._draft.notes

    def read(self, files: Sequence[tuple[Path, str | None]]) -> Spec:
        """Each file comes with the group that its packages go to, or None for what the file says."""
        draft = self._draft
        with self.in_terms_of_the_files():
            locks = [path for path, _ in files if is_lock(path)]
            sources = [(path, group) for path, group in files if path not in locks]
            if not sources or locks[1:]:
                raise InputError(
                    "a lock gives versions only", hint="name one lock, and the files that it was made from"
                )
            for path, group in sources:
                try:
                    read_source(draft, path, group and group_name(group), self.choices.pixi_environment)
                except InputError as error:
                    draft.problems += error.problems
            self._raise_problems()
            first = sources[0][0]
            if self.choices.pixi_environment and all(path.suffix.lower() != ".toml" for path, _ in sources):
                raise InputError("--environment names an environment of pixi's, and no file is a pixi manifest")
            self._seed_from(next(iter(locks), seeds.lock_beside(first) if self.choices.find_lock else None))
            self._drop_groups()
            if not draft.channels:
                draft.channels.append(addresses.DEFAULT_CHANNEL)
            targets = [self._target(platform) for platform in self._platforms()]
            placement = Placement(draft, targets)
            in_use = self._python_in_use(first)
            python = placement.narrowed(self._python(in_use), in_use)
            placed = placement.tables(allowed_minors(python)[0])
            self._raise_problems()
            if not placed:
                draft.warn(None, f"{listed(str(path) for path, _ in sources)} named no packages")
            if draft.hashes and not self.choices.will_lock:
                draft.warn(
                    None, "the hashes were not carried over: without a solve there is no lock to compare them with"
                )
            self.text, self._origins = spec_text(draft, [path for path, _ in sources], python, targets, placed)
            return load_spec(self.path, text=self.text)

    def review(self, lock: Lock) -> Sequence[Note]:
        """How the first lock differs from what the files had pinned."""
        moved = seeds.departures(self.seed, lock, self._seed_name, self._complete) if self.seed else ()
        return merged([*moved, *seeds.hash_mismatches(self._draft.hashes, lock)])

    @contextmanager
    def in_terms_of_the_files(self) -> Iterator[None]:
        """An error then cites the imported file, not the unwritten spec, and shows no credential."""

        def reworded(text: str) -> str:
            spec_line = rf"(?<![\w./-]){re.escape(str(self.path))}:(\d+)"
            return credentials.scrubbed(re.sub(spec_line, lambda at: str(self._origins.get(int(at[1]), at[0])), text))

        try:
            yield
        except LockgenError as error:
            problems = (
                Problem(
                    reworded(problem.message),
                    tuple(map(reworded, problem.details)),
                    tuple(map(reworded, problem.hints)),
                )
                for problem in error.problems
            )
            raise type(error)(dict.fromkeys(problems)) from None

    def _raise_problems(self) -> None:
        if self._draft.problems:
            raise InputError(self._draft.problems)

    def _seed_from(self, path: Path | None) -> None:
        if path is None:
            return
        draft, origin = self._draft, Origin(str(path))
        self.seed, self._seed_name = seeds.read_seed(path), str(path)
        self._complete = [locked.target.platform for locked in self.seed.targets]
        for channel in () if draft.channels else self.seed.channels:
            with draft.reading(origin):
                addresses.add_channel(draft, channel, origin)
        if self.choices.will_lock:
            draft.note(origin, "its versions are kept where they fit")
        else:
            draft.warn(origin, f"to keep its versions, copy it to {self.path.stem}{LOCK_SUFFIX} before the first solve")

    def _drop_groups(self) -> None:
        draft = self._draft
        groups = {wanted.group for wanted in draft.wanted}
        for name in map(group_name, self.choices.without_groups):
            if name not in groups:
                raise InputError(f'the files have no group "{name}"', hint=suggestion(name, groups))
            draft.wanted = [wanted for wanted in draft.wanted if wanted.group != name]

    def _platforms(self) -> list[str]:
        """An export is spread over them here, since it may add its own."""
        draft = self._draft
        stated = known_platforms(self.choices.platforms) or draft.platforms or list(self._complete)
        if others := [platform for platform in draft.platforms if platform not in stated]:
            draft.note(None, f"--platform leaves out {listed(others)}")
        platforms = stated or default_platforms(self.host)
        if draft.export:
            porting = Porting(draft, draft.export, offline=self.choices.offline)
            home = porting.home(platforms)
            platforms = stated or sorted({*platforms, home})
            pins = porting.spread(home, platforms, will_lock=self.choices.will_lock)
            if self.seed is None:
                self.seed, self._seed_name, self._complete = pins, draft.export.origin.file, [home]
        return sorted(platforms)

    def _target(self, platform: str) -> Target:
        target = fitted_to(self.host, Target.default(platform))
        if remark := lowered_floor(target):
            self._draft.note(None, remark)
        floors = self._draft.floors
        stated = replace(
            target,
            glibc=target.glibc and floors.get("glibc", target.glibc),
            macos=target.macos and floors.get("macos", target.macos),
            cuda=None if target.macos else floors.get("cuda"),
        )
        able = seeds.able_to_run(stated, self.seed.target(platform) if self.seed else None)
        for key in ("glibc", "macos", "cuda"):
            if getattr(able, key) != getattr(stated, key):
                self._draft.note(
                    None, f"{platform} has {key} {getattr(able, key)}, which the builds in {self._seed_name} need"
                )
        return able

    def _python_in_use(self, first: Path) -> str | None:
        locked = next((pins.python for pins in self.seed.targets if pins.python), None) if self.seed else None
        pyenv = first.with_name(".python-version")
        chosen = re.search(r"3\.\d+", read_text(pyenv)) if pyenv.is_file() else None
        return minor_of(locked) if locked else chosen[0] if chosen else self._draft.python_in_use

    def _python(self, in_use: str | None) -> SpecifierSet:
        draft = self._draft
        if self.choices.python:
            draft.python.clear()
            text = f"python = {value_of(self.choices.python).as_string()}"
            return load_spec(Path("--python"), text=text).python
        if not draft.python:
            python = f"=={in_use}.*" if in_use else DEFAULT_PYTHON
            draft.note(None, f"no file bounds Python, so the spec has {in_use or python}; --python picks another")
            return SpecifierSet(python)
        allowed = SpecifierSet(",".join(str(bound) for bound, _ in draft.python))
        if not allowed_minors(allowed):
            bounds = tuple(f"{origin}: python {bound}" for bound, origin in draft.python)
            raise InputError([Problem("no Python from 3.8 on meets these bounds", bounds, ("pick one with --python",))])
        return allowed
