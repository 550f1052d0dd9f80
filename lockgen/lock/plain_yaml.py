"""YAML as strings, lists and mappings, within the limits on a lock.

It is built from the parser's events, so that values are counted before they fill the memory.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from lockgen.base import limits
from lockgen.base.errors import InputError


@dataclass
class _Collection:
    start: yaml.Event
    size_before: int
    items: list[object] = field(default_factory=list)

    def finished(self) -> object:
        if not isinstance(self.start, yaml.MappingStartEvent):
            return self.items
        if not all(isinstance(key, str) for key in self.items[::2]):
            raise _invalid("a key is not a string", self.start)
        return dict(zip(self.items[::2], self.items[1::2], strict=True))


def weight(text: str) -> int:
    """A long string counts as many values, since an alias repeats the work of reading it."""
    return 1 + len(text) // 64


def load_yaml(text: str) -> object:
    """Every scalar is a string, so `version: 1.10` keeps its zero. Raises YAMLError or LimitError."""
    limits.LOCK.check(len(text))
    documents = _Collection(yaml.StreamStartEvent(), 0)
    unfinished = [documents]
    # Each with its size, which is counted again wherever an alias stands for it.
    anchors: dict[str | None, tuple[object, int]] = {}
    size = 0
    value: object
    for event in yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.ScalarEvent):
            value, added = anchors[event.anchor] = event.value, weight(event.value)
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
                raise _invalid(f"the alias *{event.anchor} has no complete anchor before it", event)
            value, added = anchors[event.anchor]
        elif isinstance(event, yaml.DocumentStartEvent) and documents.items:
            raise _invalid("a second document starts here", event)
        else:
            continue
        size += added
        limits.LOCK_VALUES.check(size)
        unfinished[-1].items.append(value)
    return next(iter(documents.items), None)


def read_yaml(text: str, path: Path, *, hint: str | None = None) -> object:
    """As `load_yaml`, with an InputError that names the file."""
    try:
        return load_yaml(text)
    except limits.LimitError as error:
        raise limits.LimitError(error.cause, path) from error
    except yaml.YAMLError as error:
        raise yaml_problem(error, path, hint=hint) from error


def yaml_problem(
    error: yaml.YAMLError, path: Path, *, hint: str | None, line_at: Callable[[int], int] = lambda index: index + 1
) -> InputError:
    mark = getattr(error, "problem_mark", None)
    place = f"{path}:{line_at(mark.line)}" if mark else path
    cause = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be parsed")
    return InputError(f"{place}: not valid YAML: {cause}", hint=hint)


def _invalid(problem: str, event: yaml.Event) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
