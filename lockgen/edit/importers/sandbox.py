"""Limits the loops, calls and output of a Jinja template. This module is imported late, as Jinja is optional."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from lockgen.base import limits

_COUNT_FILTER = "lockgen_stepping"


class Sandbox(SandboxedEnvironment):
    """Jinja's sandbox, which also stops a template that takes too many steps or makes too large a value."""

    intercepted_binops = frozenset(("*", "**", "+"))
    _steps = 0

    def render(self, template: str, names: Mapping[str, object]) -> str:
        """Render a template with these variables. Raises LimitError if it goes past a limit."""
        self.filters[_COUNT_FILTER] = self._counted
        tree = self.parse(template)
        # Jinja has no hook for loops, so every loop's iterable is passed through a filter that counts.
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, _COUNT_FILTER, [], [], None, None, lineno=loop.lineno)
        tree.set_environment(self)
        pieces, size = [], 0
        for piece in self.from_string(tree).generate(names):
            size += len(piece)
            limits.DOCUMENT.check(size)
            pieces.append(piece)
        return "".join(pieces)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            limits.DOCUMENT.check(left.bit_length() * right)
        for repeated, times in ((left, right), (right, left)) if operator == "*" else ():
            if isinstance(repeated, Sized) and isinstance(times, int):
                limits.DOCUMENT.check(len(repeated) * times)
        result = super().call_binop(context, operator, left, right)
        limits.DOCUMENT.check(_size(result))
        return result

    def call(self, context: Context, function: Any, /, *arguments: Any, **more: Any) -> Any:
        self._step()
        return super().call(context, function, *arguments, **more)

    def _counted(self, items: Iterable[object]) -> Iterator[object]:
        for item in items:
            self._step()
            yield item

    def _step(self) -> None:
        self._steps += 1
        limits.TEMPLATE_STEPS.check(self._steps)


def _size(value: object) -> int:
    return len(value) if isinstance(value, Sized) else value.bit_length() if isinstance(value, int) else 0
