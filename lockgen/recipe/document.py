"""Editing a recipe's YAML by node, so that the rest keeps its quoting: `3.10` and `"true"` stay what they were."""

from __future__ import annotations

import yaml


class RecipeDocument:
    def __init__(self, text: str) -> None:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
        self._root = root if isinstance(root, yaml.MappingNode) else _empty()

    def put(self, key: str, value: object) -> None:
        """Set a dotted key. It goes first in its mapping, so that other entries of `context` can use it."""
        *parents, last = key.split(".")
        mapping = self._root
        for name in parents:
            child = _child(mapping, name)
            if not isinstance(child, yaml.MappingNode):
                child = _empty()
                _replace(mapping, name, child)
            mapping = child
        _replace(mapping, last, _node(value))

    def scalars(self, key: str) -> list[str]:
        """The text at a dotted key, or that of each item of a list there."""
        node: yaml.Node | None = self._root
        for name in key.split("."):
            node = _child(node, name) if isinstance(node, yaml.MappingNode) else None
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return [item.value for item in items if isinstance(item, yaml.ScalarNode) and item.value]

    def __str__(self) -> str:
        return str(yaml.serialize(self._root, Dumper=yaml.SafeDumper, width=1 << 30, allow_unicode=True))


def _node(value: object) -> yaml.Node:
    return yaml.compose(yaml.safe_dump(value, sort_keys=False), Loader=yaml.SafeLoader) or _empty()


def _empty() -> yaml.MappingNode:
    return yaml.MappingNode("tag:yaml.org,2002:map", [])


def _child(mapping: yaml.MappingNode, name: str) -> yaml.Node | None:
    return next((value for key, value in mapping.value if key.value == name), None)


def _replace(mapping: yaml.MappingNode, name: str, node: yaml.Node) -> None:
    mapping.value = [(_node(name), node), *(pair for pair in mapping.value if pair[0].value != name)]
