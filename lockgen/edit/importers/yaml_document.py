"""Reads a YAML file through the interface of a TOML document, and keeps each line's conda selector."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from lockgen.base import limits
from lockgen.base.errors import InputError
from lockgen.base.toml import Document, KeyPath, Value
from lockgen.edit.importers.conditions import ALWAYS, Condition, selector_condition
from lockgen.lock.plain_yaml import value_count, yaml_problem

_SELECTOR = re.compile(r"\s#\s*\[([^\[\]]+|[^\[\]]*\[[^\[\]]*\][^\[\]]*)\]")
# A key may be repeated with different selectors. To keep them all in a dict, repeats get this and a number appended.
_REPEAT_MARK = "\0"


class _CountingLoader(yaml.BaseLoader):
    """A loader that checks the limits while it parses, before the nodes can fill the memory or the stack."""

    _values = _depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._values, self._depth = self._values + 1, self._depth + 1
        limits.DOCUMENT_VALUES.check(self._values)
        limits.NESTING.check(self._depth)
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class YamlDocument(Document):
    """A parsed YAML file in which every scalar is a string, so that `3.10` keeps its zero.

    If the text was rendered from a template, `source_lines` maps its line numbers to the template's.
    """

    def __init__(self, path: Path, text: str, source_lines: Mapping[int, int] | None = None) -> None:
        super().__init__(path, "")
        limits.DOCUMENT.check(len(text), path)
        self._source_lines = source_lines or {}
        self._text_lines = [_with_plain_spaces(line) for line in text.split("\n")]
        self._selectors: dict[KeyPath, str] = {}
        self._size = 0
        try:
            documents = yaml.compose_all("\n".join(self._text_lines), Loader=_CountingLoader)
            nodes = [node for node in documents if node.value]
            if nodes[1:]:
                raise InputError(f"{path}:{self._line(nodes[1].start_mark.line)}: a second YAML document starts here")
            self.root = Value(self, (), self._to_python(nodes[0], ()) if nodes else {})
        except yaml.YAMLError as error:
            tabbed = (self._line(at) for at, line in enumerate(text.split("\n")) if re.match(r" *\t\s*\S", line))
            hint = next((f"line {number} is indented with a tab; use spaces" for number in tabbed), None)
            raise yaml_problem(error, path, hint=hint, line_at=self._line) from None
        except limits.LimitError as error:
            raise limits.LimitError(error.cause, path) from None
        except ValueError as error:  # From a \U escape beyond Unicode, or a lone surrogate.
            raise InputError(f"{path}: not valid YAML: {error}") from None
        if not isinstance(self.root.raw, dict):
            raise InputError(f"{path}: expected YAML with keys such as dependencies")

    def condition(self, value: Value) -> tuple[Condition, str | None]:
        """Return where a value applies, by its own and its parents' selectors, and any unknown selector."""
        condition, unknown = ALWAYS, None
        for length in range(1, len(value.key) + 1):
            if selector := self._selectors.get(value.key[:length]):
                own = selector_condition(selector)
                if own:
                    condition &= own
                else:
                    unknown = selector
        return condition, unknown

    def report(self, key: KeyPath, message: str, hint: str | None) -> None:
        plain = tuple(_plain_key(part) if isinstance(part, str) else part for part in key)
        self._lines[plain] = self._lines.get(key, 1)
        super().report(plain, message, hint)

    def _line(self, index: int) -> int:
        return self._source_lines.get(index + 1, index + 1)

    def _to_python(self, node: yaml.Node, key: KeyPath) -> object:
        # Aliases can make a small file stand for an enormous or an endless one.
        self._size += value_count(node.value) if isinstance(node, yaml.ScalarNode) else 1
        limits.DOCUMENT_VALUES.check(self._size)
        limits.NESTING.check(len(key))
        if isinstance(node, yaml.ScalarNode):
            node.value.encode()  # Raises on a lone surrogate, which could not be written to a spec.
            return None if node.style is None and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._record_position(item, item, (*key, at)) for at, item in enumerate(node.value)]
        data: dict[str, object] = {}
        for name, item in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise InputError(f"{self.path}:{self._line(name.start_mark.line)}: a key should be a plain name")
            self._to_python(name, key)
            unique = f"{name.value}{_REPEAT_MARK}{len(data)}" if str(name.value) in data else str(name.value)
            data[unique] = self._record_position(name, item, (*key, unique))
        return data

    def _record_position(self, start: yaml.Node, node: yaml.Node, key: KeyPath) -> object:
        index = start.start_mark.line
        self._lines[key] = self._line(index)
        if selector := _SELECTOR.search(self._text_lines[index]):
            self._selectors[key] = selector[1]
        return self._to_python(node, key)


def mapping_items(mapping: Value) -> list[tuple[str, Value]]:
    """Return the keys of a mapping with their values, repeated keys included."""
    return [(_plain_key(key), value) for key, value in mapping.table().items()]


def values_at(mapping: Value, *path: str) -> list[Value]:
    """Return every value at a path of keys, whatever the case in which the keys were typed."""
    values = [mapping]
    for name in path:
        parents, values = values, []
        for parent in parents:
            values += (value for key, value in mapping_items(parent) if key.lower() == name)
    return values


def items_at(mapping: Value, *path: str) -> list[Value]:
    """Return the items of every list at this path."""
    return [item for value in values_at(mapping, *path) for item in value.items()]


def _plain_key(key: str) -> str:
    return key.partition(_REPEAT_MARK)[0]


def _with_plain_spaces(line: str) -> str:
    """Replace the tabs and non-breaking spaces that editors leave, which YAML refuses outside quotes."""
    start = re.match(r"[^\"']*", line)
    assert start
    rest = re.sub(r"(?<=[\"'])[ \t\xa0]+(?=#|$)", " ", line[start.end() :])
    return start[0].replace("\xa0", " ").expandtabs(4) + rest
