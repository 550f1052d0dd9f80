"""What a Python distribution says about itself."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base import limits

if TYPE_CHECKING:
    from packaging.metadata import RawMetadata

# A requirement whose whole marker is one extra, as most of a large project's are.
_OF_ONE_EXTRA = re.compile(r"""[^;@]*;\s*extra\s*==\s*['"]([a-z0-9._-]+)['"]\s*""")


@dataclass(frozen=True)
class Metadata:
    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    requires_python: str | None = None
    build_requires: tuple[str, ...] = ()
    native: bool = False
    # Its requirements are unknown until its code is run.
    dynamic: bool = False
    # Why the file cannot be locked, worded to follow the package's name.
    defect: str | None = None

    def requires_with(self, extra: str) -> list[str]:
        """Without those that are plainly for another extra, which then need no parsing."""
        return [text for text in self.requires if _sole_extra(text) in (None, extra)]

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Metadata:
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in data.items()
        }
        return cls(**fields)


@cache
def _sole_extra(text: str) -> str | None:
    match = _OF_ONE_EXTRA.fullmatch(text)
    return canonicalize_name(match[1]) if match else None


@cache
def parse_requirement(text: str) -> Requirement:
    try:
        limits.check_expression(text)
        return Requirement(text)
    except (limits.LimitError, ValueError, SyntaxError) as error:
        raise InvalidRequirement(str(error)) from error


@cache
def python_bound(text: str | None) -> SpecifierSet:
    """A Requires-Python value. Like pip, it ignores junk, but it mends the common `>=3.6.*` first."""
    try:
        limits.check_expression(text or "")
        return SpecifierSet(re.sub(r"([<>]=?\s*[\d.]+?)\.?\*", r"\1", text or ""))
    except (InvalidSpecifier, limits.LimitError):
        return SpecifierSet()


def requirements_defect(requirements: Iterable[str]) -> str | None:
    for text in requirements:
        try:
            parse_requirement(text)
        except InvalidRequirement:
            return f'has a requirement that is not valid: "{text[:80]}"'
    return None


def extras_of(declared: Iterable[str], requirements: Iterable[str]) -> tuple[str, ...]:
    """The declared extras, and those that old tools mention only in markers."""
    mentioned = re.findall(r"""extra\s*==\s*['"]([^'"]+)""", "\n".join(requirements))
    return tuple(sorted({canonicalize_name(extra.strip()) for extra in [*declared, *mentioned]}))


def parse_headers(data: bytes) -> RawMetadata:
    """The fields of a METADATA or PKG-INFO file."""
    from packaging.metadata import parse_email

    head = re.split(rb"\r?\n\r?\n", data, maxsplit=1)[0].decode("utf-8-sig", "replace")
    limits.METADATA_LINES.check(max(head.count("\n"), head.count("\r")))
    return parse_email(head)[0]


def parse_metadata(data: bytes) -> Metadata:
    fields = parse_headers(data)
    requires = tuple(" ".join(text.split()) for text in fields.get("requires_dist", ()))
    return Metadata(
        name=canonicalize_name(fields.get("name", "").strip()),
        version=fields.get("version", "").strip(),
        requires=requires,
        extras=extras_of(fields.get("provides_extra", ()), requires),
        requires_python=fields.get("requires_python", "").strip() or None,
        defect=requirements_defect(requires),
    )


def requirements_from_egg_info(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The requirements and extras of a `requires.txt`, whose sections are `[extra:marker]`."""
    limits.METADATA_LINES.check(max(text.count("\n"), text.count("\r")))
    requires, extras, markers = [], [], []
    for line in map(str.strip, text.splitlines()):
        if line.startswith("[") and line.endswith("]"):
            extra, _, marker = line[1:-1].partition(":")
            markers = [f"({marker})"] if marker else []
            if extra:
                extras.append(extra)
                markers.append(f'extra == "{extra}"')
        elif line and not line.startswith("#"):
            requires.append(with_markers(line, markers))
    return tuple(requires), extras_of(extras, ())


def with_markers(requirement: str, markers: list[str]) -> str:
    base, _, own = requirement.partition(";")
    combined = " and ".join([*([f"({own.strip()})"] if own.strip() else []), *markers])
    return f"{base.strip()} ; {combined}" if combined else base.strip()
