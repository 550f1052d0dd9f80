"""Reads pip's requirements files.

pip's own reader is not used, because it is private, it fetches URLs, and it fills in secrets for `${NAME}`.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from lockgen.base import limits
from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.base.locations import is_url
from lockgen.base.toml import Origin
from lockgen.base.wording import did_you_mean
from lockgen.edit.entry import PYPI
from lockgen.edit.importers.conditions import all_of
from lockgen.edit.importers.draft import CONSTRAINTS, Dependency, Draft
from lockgen.edit.importers.packages import add_dependency, read_pip, with_system_marker

_SHORT = {
    "-r": "requirement",
    "-c": "constraint",
    "-e": "editable",
    "-f": "find-links",
    "-i": "index-url",
    "-C": "config-settings",
}
_BINARIES = "lockgen takes a wheel where there is one, and builds only what it must"
_PRERELEASES = "a bound that names a pre-release allows one"
_SOURCE_OPTION = re.compile(r"\s*(-i|-f|--index|--extra-index|--find-links)")
# Options that a spec cannot hold, with the reason that the warning gives.
_IGNORED = {
    **dict.fromkeys(("no-binary", "only-binary", "prefer-binary"), _BINARIES),
    **dict.fromkeys(("pre", "all-releases", "only-final"), _PRERELEASES),
    **dict.fromkeys(("config-settings", "global-option", "install-option"), "build settings belong in a recipe"),
    **dict.fromkeys(("no-deps", "no-build-isolation", "use-feature", "upgrade", "no-cache-dir"), "it is pip's own"),
    **dict.fromkeys(("require-hashes", "no-require-hashes"), "a lock always has hashes"),
    "trusted-host": "certificates are always checked; set SSL_CERT_FILE to trust your own",
}
_WITH_VALUE = {
    *_SHORT.values(),
    *("extra-index-url", "hash", "trusted-host", "no-binary", "only-binary", "all-releases", "only-final"),
    *("use-feature", "global-option", "install-option"),
}
_OPTIONS = {*_WITH_VALUE, *_IGNORED, "no-index"}
# A terminal's colours, a Markdown fence, a zero-width space, and the byte-order marks of files that were joined.
_PASTE_ARTIFACTS = re.compile(r"\x1b\[[\d;]*m|^```\w*[ \t]*$|[\u200b\ufeff]", re.MULTILINE)


@dataclass(frozen=True)
class PipReader:
    """Reads requirements into one table and group of a draft. `open_files` are the files whose `-r` led here."""

    draft: Draft
    group: str
    table: str = PYPI
    marker: str | None = None
    open_files: tuple[Path, ...] = ()
    # Every file that was included so far. The count is limited, because files that include the next twice multiply.
    included: list[Path] = field(default_factory=list)

    def read_file(self, path: Path) -> None:
        """Read every line of a requirements file."""
        text = source_text(path)
        if compiled := re.search(r"^#.*pip-compile\swith\s[Pp]ython\s(3\.\d+)", text, re.MULTILINE):
            self.draft.python_in_use = self.draft.python_in_use or compiled[1]
        inner = replace(self, open_files=(*self.open_files, path.resolve()))
        for number, line in logical_lines(text):
            inner.read_line(line, Origin(str(path), number))

    def read_line(self, line: str, origin: Origin) -> None:
        """Read one logical line: a requirement, options, or both."""
        limits.check_expression(line, origin)
        with self.draft.reading(origin):
            with self.draft.reading_source(origin) if _SOURCE_OPTION.match(line) else nullcontext():
                line = _strip_shell_quotes(self.draft.scrubbed(" ".join(line.split()), origin))
            requirement, *rest = re.split(r"(?:^| )(?=--?[A-Za-z])", line, maxsplit=1)
            editable = False
            hashes = set()
            for name, value in _parse_options(rest[0]) if rest else ():
                if name == "editable":
                    requirement, editable = value, True
                elif name == "hash":
                    hashes.add(value.lower())
                else:
                    self._apply_option(name, value, origin)
            if requirement:
                self._add_requirement(requirement, editable, hashes, origin)

    def _add_requirement(self, text: str, editable: bool, hashes: set[str], origin: Origin) -> None:
        entry = read_pip(self.draft, text, origin, editable=editable)
        if self.table != CONSTRAINTS:
            entry = with_system_marker(self.draft, entry, origin)
        entry = entry.changed(marker=all_of(self.marker, entry.text("marker")))
        add_dependency(self.draft, Dependency(self.table, entry, origin, self.group))
        for digest in hashes:
            if digest.startswith("sha256:"):
                self.draft.hashes.setdefault(entry.name, set()).add(digest.removeprefix("sha256:"))
            else:
                self.draft.not_carried(origin, f"a hash of {entry.name}", "only sha256 is compared with the lock")

    def _apply_option(self, name: str, value: str, origin: Origin) -> None:
        if name in ("requirement", "constraint"):
            self.include(value, origin, CONSTRAINTS if name == "constraint" else self.table)
        elif name in ("index-url", "extra-index-url"):
            self.draft.add_index(value, origin, default=name == "index-url")
        elif name == "find-links":
            self.draft.add_find_links(value, origin)
        elif name == "no-index":
            self.draft.default_index = None
        else:
            self.draft.not_carried(origin, f"--{name}", _IGNORED[name])

    def include(self, name: str, origin: Origin, table: str) -> None:
        """Read the file that the line at `origin` names, into the given table."""
        if is_url(name) and not name.startswith("file:"):
            raise ValueError(f"{name} is not a local file; download it, and name the copy here")
        path = Path(origin.file).parent / re.sub(r"^file:(//)?", "", name).replace("\\", "/")
        if not path.is_file():
            raise ValueError(f"{path} does not exist")
        if path.resolve() in self.open_files:
            raise ValueError(f"{path} includes itself")
        self.included.append(path)
        limits.INCLUDES.check(len(self.included), origin)
        limits.NESTING.check(len(self.open_files), origin)
        replace(self, table=table).read_file(path)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, without its comment, and joined to the next after a backslash."""
    first, pending = 0, ""
    for number, raw in enumerate([*text.split("\n"), ""], start=1):
        line = re.sub(r"(^|\s)#.*", "", raw).rstrip()
        first = first if pending else number
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if pending.strip():
                yield first, pending.strip()
            pending = ""


def _strip_shell_quotes(line: str) -> str:
    """Remove the quotes around a line that was copied from a shell command."""
    return line[1:-1] if re.fullmatch(r"\"[^\"]+\"|'[^']+'", line) else line


def _parse_options(text: str) -> Iterator[tuple[str, str]]:
    # pip drops a marker after `-e`; it is kept here.
    if editable := re.fullmatch(r"(?:-e ?|--editable[ =])((?:(?! --?[A-Za-z]).)+)( -.*)?", text):
        yield "editable", _strip_shell_quotes(editable[1])
        text = editable[2] or ""
    lexer = shlex.shlex(text, posix=True)
    # Backslashes are Windows paths, and # is a URL's fragment.
    lexer.escape, lexer.commenters, lexer.whitespace_split = "", "", True
    words = iter(list(lexer))
    for word in words:
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
            # pip takes any unambiguous abbreviation.
            meant = [option for option in _OPTIONS if option.startswith(name.lower())]
            name = meant[0] if len(meant) == 1 else name.lower()
        elif word.startswith("-"):
            name, value = _SHORT.get(word[:2], word[:2]), word[2:]
        else:
            raise ValueError("an option has more values than it takes; put a path with spaces in quotes")
        if name not in _OPTIONS:
            advice = did_you_mean(name, (f"--{option}" for option in _OPTIONS)) or "remove it"
            raise ValueError(f"{word.partition('=')[0]} is not an option of a requirements file; {advice}")
        if name in _WITH_VALUE and not value:
            value = next(words, "")
            if not value:
                raise ValueError(f"--{name} needs a value")
        yield name, value


def source_text(path: Path) -> str:
    """Return the text of a file to import, without the debris that pasting and redirecting leave in it."""
    text = _PASTE_ARTIFACTS.sub("", read_text(path, limits.IMPORTED))
    if marker := re.search(r"^<{7} ", text, re.MULTILINE):
        line = text.count("\n", 0, marker.start()) + 1
        raise InputError(f"{path}:{line}: there is an unresolved merge conflict")
    return text
