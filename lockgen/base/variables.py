"""This module orders and expands the environment variables that a spec sets on activation."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_REFERENCE = re.compile(r"\$(?:\{([A-Za-z_][A-Za-z0-9_]*)\}|([A-Za-z_][A-Za-z0-9_]*)|(\$))")


class Expanded(str):
    """This string is a variable's value in which other variables are to be filled in.

    `${NAME}` and `$NAME` stand for that variable, or for nothing if it is unset. `$$` stands for a dollar sign.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Expanded({super().__repr__()})"

    @property
    def is_valid(self) -> bool:
        """Return whether every dollar sign is part of `${NAME}`, `$NAME` or `$$`."""
        return "$" not in _REFERENCE.sub("", self)


def render_value(value: str, text: Callable[[str], str], variable: Callable[[str], str]) -> str:
    """Return a value with its plain text passed through `text`, and each name it refers to through `variable`."""
    if not isinstance(value, Expanded):
        return text(value)
    pieces, position = [], 0
    for reference in _REFERENCE.finditer(value):
        braced_name, bare_name, dollar = reference.groups()
        pieces.append(text(value[position : reference.start()]))
        pieces.append(text("$") if dollar else variable(braced_name or bare_name))
        position = reference.end()
    return "".join([*pieces, text(value[position:])])


def in_activation_order(env: Mapping[str, str]) -> list[str]:
    """Return the names in the order that activation sets them.

    Plain values come first, and an expanded value comes after the variables that it refers to.
    """
    waiting = expanded_names(env)
    order = sorted(env.keys() - set(waiting))
    refers_to = {name: referenced_names(env[name]) - {name} for name in waiting}
    while waiting:
        ready = (name for name in waiting if refers_to[name].isdisjoint(waiting))
        # If the remaining variables refer to each other in a circle, the first by name goes next.
        name = next(ready, waiting[0])
        waiting.remove(name)
        order.append(name)
    return order


def referenced_names(value: str) -> set[str]:
    """Return the names of the variables that an `Expanded` value refers to."""
    return {reference[1] or reference[2] for reference in _REFERENCE.finditer(value)}


def expanded_names(env: Mapping[str, str]) -> list[str]:
    """Return the sorted names of the variables whose values are `Expanded`."""
    return sorted(name for name, value in env.items() if isinstance(value, Expanded))


def with_variables(base: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    """Return a copy of the environment `base` with the variables of `env` set and expanded."""
    variables = dict(base)
    for name in in_activation_order(env):
        variables[name] = render_value(env[name], str, lambda other: variables.get(other, ""))
    return variables
