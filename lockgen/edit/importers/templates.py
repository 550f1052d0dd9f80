"""Rendering a recipe's Jinja in a sandbox, with no access to files or to this process's variables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lockgen.base import limits
from lockgen.base.errors import InputError
from lockgen.base.toml import Origin
from lockgen.edit.importers.draft import Draft

# Stands for a value that only a real build would know.
UNKNOWN = "lockgen_unknown"
_TAG = "\ue000"


def rendered(draft: Draft, path: Path, text: str) -> tuple[str, dict[int, int]]:
    """The YAML, and for each of its lines that has a key or an item, the line of the file that it came from."""
    if not re.search(r"\{[{%#]", text):
        return text, {}
    limits.DOCUMENT.check(len(text), path)
    lines = text.split("\n")
    depth = 0
    for at, line in enumerate(lines):
        depth += len(re.findall(r"\{[{%]", line)) - len(re.findall(r"[}%]\}", line))
        if depth <= 0 and re.match(r"\s*(-\s|[\w-]+:)", line):
            lines[at] += f"{_TAG}{at + 1}{_TAG}"
        if re.search(r"\{%-?\s*set\b.*#\s*\[.+\]", line):
            draft.warn(Origin(str(path), at + 1), "the selector on this `set` is ignored, so the last value counts")
    output = _render(draft, path, "\n".join(lines))
    tag = re.compile(f"{_TAG}(\\d+){_TAG}")
    found = ((number, tag.search(line)) for number, line in enumerate(output.split("\n"), start=1))
    return tag.sub("", output), {number: int(match[1]) for number, match in found if match}


def _render(draft: Draft, path: Path, template: str) -> str:
    try:
        import jinja2

        from lockgen.edit.importers.sandbox import Sandbox
    except ImportError:
        message = f"{path} is a Jinja template, and Jinja is not installed"
        raise InputError(message, hint="install it with: pip install 'lockgen[interop]'") from None

    class Unknown(jinja2.ChainableUndefined):
        """Stays unknown through calls and operators, and shows as UNKNOWN."""

        def _same(self, *arguments: object, **more: object) -> Unknown:
            return self

        __call__ = __add__ = __radd__ = __mod__ = __rmod__ = _same  # type: ignore[assignment]

        def __str__(self) -> str:
            return UNKNOWN

        def __bool__(self) -> bool:
            why = "only conda-build's configuration knows it"
            draft.warn(Origin(str(path)), f"a condition on {self._undefined_name} is taken as false: {why}")
            return False

        def __eq__(self, other: object) -> bool:
            return bool(self)

        def __ne__(self, other: object) -> bool:
            return bool(self)

        __lt__ = __le__ = __gt__ = __ge__ = __ne__  # type: ignore[assignment]
        __hash__ = jinja2.Undefined.__hash__

        def __iter__(self) -> Iterator[Any]:
            yield self

    names = {"environ": {}, "os": {"environ": {}}, "pin_compatible": _pin, "pin_subpackage": _pin}
    try:
        return Sandbox(undefined=Unknown).render(template, names)
    except limits.LimitError as error:
        raise limits.LimitError(error.cause, path) from None
    except Exception as error:  # A template can raise anything.
        origin = Origin(str(path), getattr(error, "lineno", None))
        raise InputError(f"{origin}: the Jinja cannot be rendered: {error}") from None


def _pin(name: str, *arguments: object, **more: object) -> str:
    """The run requirement that matches a host requirement; in one environment they are the same package."""
    return name
