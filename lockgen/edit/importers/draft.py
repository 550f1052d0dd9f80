"""Collects what the imported files ask for, before it is laid out as a spec."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from packaging.specifiers import SpecifierSet

from lockgen.base import secrets
from lockgen.base.errors import Problem
from lockgen.base.locations import is_url
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Origin
from lockgen.base.variables import VARIABLE_NAME, Expanded
from lockgen.base.wording import Note
from lockgen.edit.entry import Entry
from lockgen.edit.parsing import local_location
from lockgen.edit.spec_text import index_name
from lockgen.sources.conda.names import channel_url
from lockgen.sources.pypi.indexes import default_index
from lockgen.spec.model import Index
from lockgen.spec.targets import PLATFORMS, Target

CONSTRAINTS, OVERRIDES = "constraints", "overrides"
EVERYWHERE = frozenset(PLATFORMS)
DEFAULT_CHANNEL = "conda-forge"


@dataclass(frozen=True)
class Dependency:
    """An entry as an imported file gave it. `table` is a kind of dependency table, CONSTRAINTS or OVERRIDES."""

    table: str
    entry: Entry
    origin: Origin
    group: str = MAIN_GROUP
    platforms: frozenset[str] = EVERYWHERE
    # A comment for the end of the entry's line in the spec.
    comment: str = ""
    # The folder that is imported is a package with this requirement, so its editable entry brings the requirement in.
    of_package: bool = False
    # Where a platform has a target with a GPU and one without, the entry may be for only one of them.
    gpu: bool | None = None

    def is_for(self, target: Target) -> bool:
        """Say whether the entry applies to a target, whatever its marker says."""
        return target.platform in self.platforms and self.gpu in (None, bool(target.cuda))


@dataclass
class CondaExport:
    """The output of `conda env export`: the conda packages of one machine, with their exact versions."""

    origin: Origin
    packages: list[Dependency]
    # The platforms that it may have been made on; empty if nothing in it tells.
    platforms: list[str]


@dataclass
class Draft:
    """All that has been read so far. Paths in it are relative to `folder`, where the spec will be written."""

    folder: Path
    offline: bool = False
    # A whole folder is imported, and not files that the user named.
    of_folder: bool = False
    name: str | None = None
    python: list[tuple[SpecifierSet, Origin]] = field(default_factory=list)
    # A version that the project is known to be used with, for when no file requires one.
    python_in_use: str | None = None
    platforms: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    # Whether a file has a list of channels. A `channel::name` entry only adds to the default channel.
    lists_channels: bool = False
    # Extra indexes. They are asked before the default index, which is PyPI unless a file replaces or removes it.
    indexes: list[Index] = field(default_factory=list)
    default_index: Index | None = field(default_factory=lambda: Index("pypi"))
    find_links: dict[str, Origin] = field(default_factory=dict)
    exclude_newer: datetime.datetime | str | None = None
    as_of: datetime.date | None = None
    # The `[verify]` table.
    checks: dict[str, object] = field(default_factory=dict)
    tasks: dict[str, object] = field(default_factory=dict)
    # Comments for the spec: one for each of some settings, and lines about what was left out.
    setting_comments: dict[str, str] = field(default_factory=dict)
    closing_comments: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    # The values of glibc, macos and cuda for every target that has such a key.
    floors: dict[str, str] = field(default_factory=dict)
    # The same keys for single platforms, where a file gives them that way.
    own_floors: dict[str, dict[str, str]] = field(default_factory=dict)
    # The environments that cannot share a lock with the rest, and so stay environments.
    exclusive: list[str] = field(default_factory=list)
    deps: list[Dependency] = field(default_factory=list)
    env: dict[str, dict[str, str]] = field(default_factory=lambda: {platform: {} for platform in PLATFORMS})
    hashes: dict[str, set[str]] = field(default_factory=dict)
    export: CondaExport | None = None
    # The lines of a list that a tool dumped. They give versions and may ask for a GPU, but are no entries.
    dumped: list[Dependency] = field(default_factory=list)
    # `pip freeze` gave these packages as the folders that conda built them in, and so with no version.
    built_by_conda: set[str] = field(default_factory=set)
    # Some files ask for CUDA on this platform, which gets a second target for it, with this version.
    second_target: tuple[str, str] | None = None
    notes: list[Note] = field(default_factory=list)
    unusable_sources: list[Problem] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def note(
        self, origin: Origin | None, text: str, level: Literal["note", "warning"] = "note", about: str = ""
    ) -> None:
        """Record a note for the user, once and without credentials. It may be `about` one package's line."""
        text = secrets.without_credentials(f"{origin}: {text}" if origin else text)
        note = Note(level, text, about=frozenset(filter(None, [about])))
        if note not in self.notes:
            self.notes.append(note)

    def warn(self, origin: Origin | None, text: str) -> None:
        """Record a warning for the user."""
        self.note(origin, text, "warning")

    def not_carried(self, origin: Origin, what: str, why: str = "a spec has no place for it") -> None:
        """Warn that something in a file is missing from the spec."""
        self.warn(origin, f"{what} was not carried over: {why}")

    def fail(self, origin: Origin, text: str, hint: str | None = None) -> None:
        """Record an error, which is raised with the others when all files have been read."""
        self.problems.append(Problem(f"{origin}: {text}", hints=(hint,) if hint else ()))

    @contextmanager
    def reading(self, origin: Origin) -> Iterator[None]:
        """Record an error in the block as a problem at `origin` and go on, so that all bad lines are reported."""
        try:
            yield
        except ValueError as error:
            self.fail(origin, str(error).split("\n")[0])
        except OSError as error:
            self.fail(origin, f"this path cannot be used: {error.strerror}")

    @contextmanager
    def reading_source(self, origin: Origin) -> Iterator[None]:
        """Record an error in the address of an index, a channel or a page of wheels, which is never passed over."""
        try:
            yield
        except ValueError as error:
            hint = "correct that line, or delete it if the public index has the same packages"
            self.unusable_sources.append(Problem(f"{origin}: {error}", hints=(hint,)))
            raise

    def scrubbed(self, text: str, origin: Origin) -> str:
        """Return the text without its credentials. Every line that may hold a URL goes through here first."""
        clean = secrets.without_credentials(text)
        if clean != text:
            self.warn(origin, f"the credential in this URL was left out; {secrets.ADVICE}")
        if variable := re.search(r"\$(?!\{PROJECT_ROOT\})(\{\w+\}|[A-Z_]\w*)", clean):
            raise ValueError(
                f"a spec does not expand variables; write out the value of {variable[0]}, unless it is secret"
            )
        return clean

    def set_name(self, name: str | None) -> None:
        """Name the environment, unless an earlier file has named it."""
        # `conda env export --prefix` gives a path for a name, and `base` is conda's own.
        last = re.split(r"[/\\]", unicodedata.normalize("NFC", name or ""))[-1]
        if last not in ("base", "null"):
            self.name = self.name or re.sub(r"[^\w.+-]+", "-", last).strip(".+-") or None

    def add_platform(self, name: str, origin: Origin) -> None:
        """Add a platform to lock for, or warn that lockgen does not know it."""
        name = name.strip().lower()
        if name not in PLATFORMS:
            self.not_carried(origin, f"the platform {name}", "lockgen does not lock for it")
        elif name not in self.platforms:
            self.platforms.append(name)

    def set_variable(self, name: str, value: str, origin: Origin, platforms: frozenset[str] = EVERYWHERE) -> None:
        """Add a variable to `[env]`, unless it looks like a credential."""
        if not VARIABLE_NAME.fullmatch(name):
            self.not_carried(origin, f'the variable "{name}"', "a shell cannot set that name")
        elif secrets.is_secret_variable(name, value):
            self.not_carried(
                origin, f"the variable {name}", "it looks like a credential; if it is none, add it to [env]"
            )
        else:
            if not isinstance(value, Expanded) and re.search(r"\$[{A-Za-z_]|%\w+%", value):
                self.warn(
                    origin, f"{name} refers to another variable; check it in [env], where only `expand` fills one in"
                )
            for platform in platforms:
                self.env[platform][name] = value

    def _location(self, text: str, origin: Origin) -> str:
        """Return a URL without its credentials, or a path rewritten to be relative to the spec."""
        with self.reading_source(origin):
            text = self.scrubbed(text.strip(), origin)
            if is_url(text) and not text.startswith("file:"):
                return text
            return local_location(text, Path(origin.file).parent, self.folder)

    def add_channel(self, text: str, origin: Origin, *, for_one_entry: bool = False) -> str | None:
        """List a channel, and return its name in the spec. Return None if the channel is not kept."""
        text = text.strip()
        self.lists_channels |= not for_one_entry
        if text.lower() == "nodefaults":
            self.note(origin, "nodefaults is not needed: lockgen uses only the channels that a spec lists")
            return None
        if re.fullmatch(r"defaults|(.*/)?pkgs/(main|r|msys2|free)/?", text, re.IGNORECASE) and not is_url(text):
            self.warn(
                origin, f"{DEFAULT_CHANNEL} stands in for {text}, which only conda knows; to keep it, list its URL"
            )
            self.add_channel(DEFAULT_CHANNEL, origin, for_one_entry=for_one_entry)
            return None
        is_name = re.fullmatch(r"\w[\w.-]*(/label/[\w.-]+)?", text)
        if is_name and not (Path(origin.file).parent / text / "noarch").is_dir():
            channel = text.lower() if text.lower() == DEFAULT_CHANNEL else text
        else:
            channel = self._location(text, origin).rstrip("/")
        url = channel_url(channel, self.folder)
        for known in self.channels:
            if channel_url(known, self.folder) == url:
                return known
        self.channels.append(channel)
        return channel

    def add_index(
        self, text: str, origin: Origin, *, name: str | None = None, explicit: bool = False, default: bool = False
    ) -> str:
        """List the index, and return the name by which an entry is tied to it."""
        location = "pypi" if text.lower() == "pypi" else self._location(text, origin)
        if location.rstrip("/") == default_index().rstrip("/"):
            location = "pypi"
        index = Index(location, name, explicit)
        if default:
            if self.default_index not in (None, Index("pypi"), index):
                self.warn(origin, "this replaces the main index that an earlier line chose")
            self.default_index = index
            return name or location
        for at, known in enumerate(self.indexes):
            if known.location.rstrip("/") == location.rstrip("/"):
                self.indexes[at] = replace(known, name=known.name or name, explicit=known.explicit and explicit)
                return known.name or name or known.location
        self.indexes.append(index)
        if not explicit and location != "pypi":
            text = f"{origin}: {location} is asked before the main index, and the first index that has a name wins"
            self.notes.append(Note("note", text, id=f"index {location}"))
        return name or location

    def add_explicit_index(self, url: str, origin: Origin) -> str:
        """List an index that only the entries which name it use, under a name made from its URL."""
        return self.add_index(url, origin, name=index_name(self._location(url, origin)), explicit=True)

    def add_find_links(self, text: str, origin: Origin) -> None:
        """List a page or a folder of wheels."""
        self.find_links.setdefault(self._location(text, origin), origin)


def group_name(text: str) -> str:
    """Return the name of an extra, a feature or a category as a spec's group may have it."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-") or MAIN_GROUP
