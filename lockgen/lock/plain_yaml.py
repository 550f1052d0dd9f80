"""Reads and writes the YAML that locks are made of: strings, lists and mappings.

The reader builds values from the parser's events, so that it can stop at the size limits before memory fills up.

The writer gives the same bytes on every host. PyYAML's emitter would take a quarter of a warm solve's time. libyaml's
is faster, but only some hosts have it, and it wraps and quotes differently. So this module lays out ordinary text
itself, exactly as PyYAML would, and leaves a document with any unusual value to PyYAML.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import yaml

from lockgen.base import limits
from lockgen.base.errors import InputError


@dataclass
class _Collection:
    """A list or a mapping whose items are still being read."""

    start: yaml.Event
    size_before: int
    items: list[object] = field(default_factory=list)

    def finished(self) -> object:
        if not isinstance(self.start, yaml.MappingStartEvent):
            return self.items
        if not all(isinstance(key, str) for key in self.items[::2]):
            raise _syntax_error("a key is not a string", self.start)
        return dict(zip(self.items[::2], self.items[1::2], strict=True))


def value_count(text: str) -> int:
    """Return how much a string counts towards the limit on values. A long one counts more, as it costs more to read."""
    return 1 + len(text) // 64


def load_yaml(text: str) -> object:
    """Parse YAML with every scalar as a string, so that `1.10` keeps its zero. Raise YAMLError or LimitError."""
    limits.LOCK.check(len(text))
    documents = _Collection(yaml.StreamStartEvent(), 0)
    unfinished = [documents]
    # The value and size of each anchor. An alias adds that size again, which stops a "billion laughs" file.
    anchors: dict[str | None, tuple[object, int]] = {}
    size = 0
    value: object
    for event in yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.ScalarEvent):
            value, added = event.value, value_count(event.value)
            anchors[event.anchor] = value, added
        elif isinstance(event, yaml.CollectionStartEvent):
            limits.NESTING.check(len(unfinished))
            unfinished.append(_Collection(event, size))
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            collection = unfinished.pop()
            value, added = collection.finished(), 1
            anchors[getattr(collection.start, "anchor", None)] = value, size - collection.size_before + 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _syntax_error(f"the alias *{event.anchor} has no complete anchor before it", event)
            value, added = anchors[event.anchor]
        elif isinstance(event, yaml.DocumentStartEvent) and documents.items:
            raise _syntax_error("a second document starts here", event)
        else:
            continue
        size += added
        limits.LOCK_VALUES.check(size)
        unfinished[-1].items.append(value)
    return next(iter(documents.items), None)


def read_yaml(text: str, path: Path, *, hint: str | None = None) -> object:
    """Parse YAML as `load_yaml` does, but raise an InputError that names the file."""
    try:
        return load_yaml(text)
    except limits.LimitError as error:
        raise limits.LimitError(error.cause, path) from error
    except yaml.YAMLError as error:
        raise yaml_problem(error, path, hint=hint) from error


def yaml_problem(
    error: yaml.YAMLError, path: Path, *, hint: str | None, line_at: Callable[[int], int] = lambda index: index + 1
) -> InputError:
    """Turn PyYAML's error into an InputError. `line_at` maps the parser's line index to the file's line number."""
    mark = getattr(error, "problem_mark", None)
    place = f"{path}:{line_at(mark.line)}" if mark else path
    cause = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be parsed")
    return InputError(f"{place}: not valid YAML: {cause}", hint=hint)


def _syntax_error(problem: str, event: yaml.Event) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]


# A YAML 1.2 reader takes a hash such as 123e45 for a number, though PyYAML does not.
_NUMBER = re.compile(r"\d+(\.\d*)?[eE]\d+|0o\d+|\d+")
_NOT_PLAIN = re.compile(r"""^(?:$|[ #,\[\]{}&*!|>'"%@`]|[-?:](?: |$)|---|\.\.\.)|[ :]$|: | #""")
# PyYAML writes a longer key on a line of its own.
_LONGEST_KEY = 120


class _Unusual(Exception):
    """The document has a value that the fast writer does not handle."""


def yaml_text(document: Mapping[str, object]) -> str:
    """Return the document as YAML, with its keys in their given order."""
    try:
        return "\n".join(_mapping_lines(document, "", "")) + "\n"
    except _Unusual:
        return by_pyyaml(document)


def by_pyyaml(document: Mapping[str, object]) -> str:
    """Write the document with PyYAML, which is slow but handles every value."""

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    def represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="'" if _NUMBER.fullmatch(text) else None)

    Dumper.add_representer(str, represent_text)
    return yaml.dump(document, Dumper=Dumper, sort_keys=False, width=1 << 30)


def _mapping_lines(mapping: Mapping[str, object], lead: str, indent: str) -> Iterator[str]:
    """Yield a mapping's lines. The first begins with `lead`, and the others with `indent`."""
    for key, value in mapping.items():
        if not 0 < len(key) <= _LONGEST_KEY:
            raise _Unusual
        head, lead = f"{lead}{_quoted_if_needed(key)}:", indent
        if isinstance(value, dict) and value:
            yield head
            yield from _mapping_lines(value, indent + "  ", indent + "  ")
        elif isinstance(value, list) and value:
            yield head
            for item in value:
                if isinstance(item, dict) and item:
                    yield from _mapping_lines(item, indent + "- ", indent + "  ")
                else:
                    yield f"{indent}- {_scalar(item)}"
        else:
            yield f"{head} {_scalar(value)}"


def _scalar(value: object) -> str:
    if isinstance(value, str):
        return _quoted_if_needed(value)
    if isinstance(value, int) or value in ({}, []):
        return str(value).lower()
    raise _Unusual


@cache
def _quoted_if_needed(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise _Unusual
    if _NOT_PLAIN.search(text) or _NUMBER.fullmatch(text) or _reads_as_another_type(text):
        return "'" + text.replace("'", "''") + "'"
    return text


def _reads_as_another_type(text: str) -> bool:
    return any(pattern.match(text) for _, pattern in yaml.resolver.Resolver.yaml_implicit_resolvers.get(text[0], ()))
