"""What the imported files ask for, before it is laid out as a spec."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from packaging.specifiers import SpecifierSet

from lockgen.base.errors import Problem
from lockgen.base.toml import VARIABLE_NAME, Origin
from lockgen.base.wording import Note
from lockgen.edit import credentials
from lockgen.edit.entry import Entry
from lockgen.spec.model import MAIN_GROUP, Index
from lockgen.spec.targets import PLATFORMS

CONSTRAINTS, OVERRIDES = "constraints", "overrides"
EVERYWHERE = frozenset(PLATFORMS)


@dataclass(frozen=True)
class Wanted:
    table: str
    entry: Entry
    origin: Origin
    group: str = MAIN_GROUP
    platforms: frozenset[str] = EVERYWHERE


@dataclass
class Export:
    """The conda packages of one machine, each at the version that it had there."""

    origin: Origin
    packages: list[Wanted]
    # Where it may have been made; empty if nothing in it tells.
    platforms: list[str]


@dataclass
class Draft:
    """Paths in it are relative to `folder`, where the spec will be."""

    folder: Path
    name: str | None = None
    python: list[tuple[SpecifierSet, Origin]] = field(default_factory=list)
    # A version that the project is known to be used with, for when no file requires one.
    python_in_use: str | None = None
    platforms: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    # Those that are asked before the default index, which is PyPI unless a file replaces or removes it.
    indexes: list[Index] = field(default_factory=list)
    default_index: Index | None = field(default_factory=lambda: Index("pypi"))
    find_links: list[str] = field(default_factory=list)
    exclude_newer: datetime.datetime | None = None
    exclude: list[str] = field(default_factory=list)
    # glibc, macos and cuda, for the targets that have them.
    floors: dict[str, str] = field(default_factory=dict)
    wanted: list[Wanted] = field(default_factory=list)
    env: dict[str, dict[str, str]] = field(default_factory=lambda: {platform: {} for platform in PLATFORMS})
    hashes: dict[str, set[str]] = field(default_factory=dict)
    export: Export | None = None
    notes: list[Note] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def note(self, origin: Origin | None, text: str, level: Literal["note", "warning"] = "note") -> None:
        note = Note(level, credentials.scrubbed(f"{origin}: {text}" if origin else text))
        if note not in self.notes:
            self.notes.append(note)

    def warn(self, origin: Origin | None, text: str) -> None:
        self.note(origin, text, "warning")

    def not_carried(self, origin: Origin, what: str, why: str = "a spec has no place for it") -> None:
        self.warn(origin, f"{what} was not carried over: {why}")

    def fail(self, origin: Origin, text: str, hint: str | None = None) -> None:
        self.problems.append(Problem(f"{origin}: {text}", hints=(hint,) if hint else ()))

    @contextmanager
    def reading(self, origin: Origin) -> Iterator[None]:
        """A ValueError becomes a problem of this line, and the next line is read all the same."""
        try:
            yield
        except ValueError as error:
            self.fail(origin, str(error).split("\n")[0])
        except OSError as error:
            self.fail(origin, f"this path cannot be used: {error.strerror}")

    def public(self, text: str, origin: Origin) -> str:
        """The text without its credentials. Every line that may hold a URL goes through here first."""
        clean = credentials.scrubbed(text)
        if clean != text:
            self.warn(origin, f"the credential in this URL was left out; {credentials.ADVICE}")
        if variable := re.search(r"\$(?!\{PROJECT_ROOT\})(\{\w+\}|[A-Z_]\w*)", clean):
            raise ValueError(
                f"a spec does not expand variables; write out the value of {variable[0]}, unless it is secret"
            )
        return clean

    def set_name(self, name: str | None) -> None:
        # `conda env export --prefix` gives a path for a name, and `base` is conda's own.
        last = re.split(r"[/\\]", unicodedata.normalize("NFC", name or ""))[-1]
        if last not in ("base", "null"):
            self.name = self.name or re.sub(r"[^\w.+-]+", "-", last).strip(".+-") or None

    def add_platform(self, name: str, origin: Origin) -> None:
        name = name.strip().lower()
        if name not in PLATFORMS:
            self.not_carried(origin, f"the platform {name}", "lockgen does not lock for it")
        elif name not in self.platforms:
            self.platforms.append(name)

    def set_variable(self, name: str, value: str, origin: Origin, platforms: frozenset[str] = EVERYWHERE) -> None:
        is_setting = value.lower() in ("", "0", "1", "true", "false")
        if not VARIABLE_NAME.fullmatch(name):
            self.not_carried(origin, f'the variable "{name}"', "a shell cannot set that name")
        elif (credentials.sounds_secret(name) and not is_setting) or credentials.is_in(value):
            self.not_carried(
                origin, f"the variable {name}", "it looks like a credential; if it is none, add it to [env]"
            )
        else:
            if re.search(r"\$[{A-Za-z_]|%\w+%", value):
                self.warn(origin, f"{name} refers to another variable; check it in [env], where values are plain text")
            for platform in platforms:
                self.env[platform][name] = value


def group_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-") or MAIN_GROUP
