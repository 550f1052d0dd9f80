"""This module parses the metadata of Python distributions: METADATA, PKG-INFO and requires.txt."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.base.facts import is_kind
from lockgen.base.names import name_in

if TYPE_CHECKING:
    from importlib.metadata import Distribution

    from packaging.metadata import RawMetadata

# This matches a requirement whose whole marker is one extra, as most requirements of a large project are.
_OF_ONE_EXTRA = re.compile(r"""[^;@]*;\s*extra\s*==\s*['"]([a-z0-9._-]+)['"]\s*""")


@dataclass(frozen=True)
class Metadata:
    """This record holds what a solve needs to know about one release of a distribution."""

    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    requires_python: str | None = None
    build_requires: tuple[str, ...] = ()
    # If this is true, building the release needs a compiler.
    native: bool = False
    # If this is true, its requirements are unknown until its code is run.
    dynamic: bool = False
    # This says why the file cannot be locked, in words that follow the package's name.
    defect: str | None = None
    # This is when the archive was made, in ISO format. It is read only where the index gives no upload time.
    built: str | None = None

    def requires_with(self, extra: str) -> list[str]:
        """Return the requirements, leaving out those that are plainly for another extra and so need no parsing."""
        return [text for text in self.requires if _sole_extra(text) in (None, extra)]

    @property
    def can_be_editable(self) -> bool:
        """Say whether an editable install would outlive the environment that it is built in."""
        return not any(is_kind(canonicalize_name(name_in(text)), "rebuilds-on-import") for text in self.build_requires)

    def to_json(self) -> dict[str, Any]:
        """Return the fields for the cache."""
        return {key: value for key, value in vars(self).items() if value is not None}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Metadata:
        """Return the metadata that `to_json` stored."""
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
    """Parse a PEP 508 requirement, or raise InvalidRequirement. Results are shared, so do not change them."""
    try:
        limits.check_expression(text)
        return Requirement(text)
    except (limits.LimitError, ValueError, SyntaxError) as error:
        raise InvalidRequirement(str(error)) from error


@cache
def python_bound(text: str | None) -> SpecifierSet:
    """Parse a Requires-Python value. The common `>=3.6.*` is repaired, and other junk is ignored, as pip does."""
    try:
        limits.check_expression(text or "")
        return SpecifierSet(re.sub(r"([<>]=?\s*[\d.]+?)\.?\*", r"\1", text or ""))
    except (InvalidSpecifier, limits.LimitError):
        return SpecifierSet()


def requirements_defect(requirements: Iterable[str]) -> str | None:
    """Return a phrase that names the first requirement that is not valid, or None if all are valid."""
    for text in requirements:
        try:
            parse_requirement(text)
        except InvalidRequirement:
            return f'has a requirement that is not valid: "{text[:80]}"'
    return None


def extras_of(declared: Iterable[str], requirements: Iterable[str]) -> tuple[str, ...]:
    """Return the normalised names of the declared extras, and of those that old tools mention only in markers."""
    mentioned = re.findall(r"""extra\s*==\s*['"]([^'"]+)""", "\n".join(requirements))
    return tuple(sorted({canonicalize_name(extra.strip()) for extra in [*declared, *mentioned]}))


def parse_headers(data: bytes) -> RawMetadata:
    """Return the raw fields of a METADATA or PKG-INFO file, without its description."""
    from packaging.metadata import parse_email

    head = re.split(rb"\r?\n\r?\n", data, maxsplit=1)[0].decode("utf-8-sig", "replace")
    limits.METADATA_LINES.check(max(head.count("\n"), head.count("\r")))
    return parse_email(head)[0]


def parse_metadata(data: bytes) -> Metadata:
    """Parse a METADATA or PKG-INFO file. A requirement that is not valid is recorded as its `defect`."""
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
    """Return the requirements and extras of a `requires.txt`, whose sections are headed `[extra:marker]`."""
    limits.METADATA_LINES.check(max(text.count("\n"), text.count("\r")))
    headings = re.findall(r"^\s*\[([^:\]\n]+)", text, re.MULTILINE)
    requires = distribution_of({"METADATA": "Name: any", "requires.txt": text}).requires or ()
    return tuple(line for line in requires if not line.startswith("#")), extras_of(headings, ())


def distribution_of(texts: Mapping[str, str]) -> Distribution:
    """Return the standard library's view of a distribution whose metadata files have these texts."""
    from importlib.metadata import Distribution

    class InMemory(Distribution):
        def read_text(self, filename: str) -> str | None:
            return texts.get(filename)

        def locate_file(self, path: object) -> NoReturn:
            raise FileNotFoundError(path)

    return InMemory()


def requirements_of_extras(by_extra: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the requirements of all extras, each with its marker. As in setuptools, a key may be `extra:marker`."""
    requires = []
    for key, texts in by_extra.items():
        extra, _, marker = key.partition(":")
        markers = [f"({marker})"] if marker else []
        if extra:
            markers.append(f'extra == "{extra}"')
        requires += [with_markers(text, markers) for text in texts]
    return requires


def with_markers(requirement: str, markers: list[str]) -> str:
    """Return the requirement with the markers added to its own, joined by `and`."""
    base, _, own = requirement.partition(";")
    own_markers = [f"({own.strip()})"] if own.strip() else []
    combined = " and ".join([*own_markers, *markers])
    return f"{base.strip()} ; {combined}" if combined else base.strip()
