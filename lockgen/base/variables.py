"""Variables that activation sets: plain text, or text in which other variables are filled in."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_REFERENCE = re.compile(r"\$(?:\{([A-Za-z_][A-Za-z0-9_]*)\}|([A-Za-z_][A-Za-z0-9_]*)|(\$))")


class Expanded(str):
    """`${NAME}` and `$NAME` in it stand for a variable, or for nothing if that is unset. `$$` is a dollar sign."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Expanded({super().__repr__()})"

    @property
    def is_valid(self) -> bool:
        return "$" not in _REFERENCE.sub("", self)


def render_value(value: str, text: Callable[[str], str], variable: Callable[[str], str]) -> str:
    """The value's pieces of plain text and the variables that it names, each through its function."""
    if not isinstance(value, Expanded):
        return text(value)
    pieces, at = [], 0
    for found in _REFERENCE.finditer(value):
        pieces += [text(value[at : found.start()]), text("$") if found[3] else variable(found[1] or found[2])]
        at = found.end()
    return "".join([*pieces, text(value[at:])])


def in_activation_order(env: Mapping[str, str]) -> list[str]:
    """The names as activation sets them: the plain ones first, and each other after those that it names."""
    order = dict.fromkeys(sorted(name for name in env if not isinstance(env[name], Expanded)))
    waiting = sorted(env.keys() - order.keys())
    named = {name: {found[1] or found[2] for found in _REFERENCE.finditer(env[name])} - {name} for name in waiting}
    while waiting:
        name = next((name for name in waiting if named[name].isdisjoint(waiting)), waiting[0])
        waiting.remove(name)
        order[name] = None
    return list(order)


def expanded_names(env: Mapping[str, str]) -> list[str]:
    return sorted(name for name, value in env.items() if isinstance(value, Expanded))


def with_variables(base: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    variables = dict(base)
    for name in in_activation_order(env):
        variables[name] = render_value(env[name], str, lambda other: variables.get(other, ""))
    return variables
