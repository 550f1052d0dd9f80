"""Reads a conda-build recipe. As in conda-lock, host and run requirements are the main ones, and tests are `dev`.

The recipe's Jinja is rendered in a sandbox, with no access to files or to this process's variables.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lockgen.base import limits
from lockgen.base.errors import InputError
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Origin, Value
from lockgen.edit.entry import CONDA
from lockgen.edit.importers.draft import Dependency, Draft
from lockgen.edit.importers.packages import add_dependency, read_conda
from lockgen.edit.importers.yaml_document import YamlDocument, items_at, values_at

_LEFT_OUT = {
    ("requirements", "build"): "they are tools for building the package",
    ("requirements", "run_constrained"): "[constraints] holds PyPI names only",
    ("build", "skip"): "choose the platforms with --platform",
}
# This text stands in for a value that only a real build would know.
_UNKNOWN = "lockgen_unknown"
# A private-use character. It brackets the line numbers that are carried through the rendering.
_LINE_TAG = "\ue000"


def read_meta_yaml(draft: Draft, path: Path, text: str, group: str | None) -> None:
    """Add the requirements of a recipe and of its outputs to the draft."""
    document = YamlDocument(path, *_rendered_with_lines(draft, path, text))
    root = document.root
    outputs = items_at(root, "outputs")
    names = values_at(root, "package", "name")
    for output in outputs:
        names += values_at(output, "name")
    own_names = [(name.text() or "").lower() for name in names]
    draft.set_name(next((name for name in own_names if _UNKNOWN not in name), None))
    for key, add in (("channels", draft.add_channel), ("pip-repositories", draft.add_index)):
        for item in items_at(root, "extra", key):
            with draft.reading(item.origin):
                add(item.text() or "", item.origin)
    for recipe in (root, *outputs):
        sections = [(value, "dev") for value in values_at(recipe, "test", "requires")]
        for requirements in values_at(recipe, "requirements"):
            # An output may give its run requirements as a plain list.
            is_list = isinstance(requirements.raw, list)
            found = [requirements] if is_list else [*values_at(requirements, "host"), *values_at(requirements, "run")]
            sections = [*((value, MAIN_GROUP) for value in found), *sections]
        for section, own_group in sections:
            for item in section.items():
                with draft.reading(item.origin):
                    _add_requirement(draft, document, item, group or own_group, own_names)
        for (table, key), why in _LEFT_OUT.items():
            for section in values_at(recipe, table):
                for value in values_at(section, key) if isinstance(section.raw, dict) else ():
                    if value.given:
                        draft.not_carried(value.origin, f"{table}.{key}", why)
    document.raise_problems()


def _add_requirement(draft: Draft, document: YamlDocument, item: Value, group: str, own_names: list[str]) -> None:
    text = (item.text() or "").strip()
    if not text:
        return
    name = re.split(r"[\s<>=!~]", text, maxsplit=1)[0]
    condition, unknown = document.condition(item)
    if _UNKNOWN in name:
        draft.not_carried(item.origin, "this requirement", "only conda-build's configuration knows its name")
    elif name.lower() in own_names:
        draft.note(item.origin, f"{name} is left out, as this recipe builds it")
    elif unknown or not condition.cases:
        why = "needs conda-build's configuration" if unknown else "matches nothing that lockgen locks for"
        draft.not_carried(item.origin, name, f"its selector {why}")
    else:
        if _UNKNOWN in text:
            draft.not_carried(item.origin, f"the bound of {name}", "only conda-build's configuration knows it")
            text = name
        # conda-build reads `python 3.11` as 3.11.*, and `numpy x.x` as whichever it builds with.
        text = re.sub(r"^(\S+\s+\d[\w.]*)$", r"\1.*", text.removesuffix(" x.x"))
        entry = read_conda(draft, text, item.origin).changed(marker=condition.marker)
        add_dependency(draft, Dependency(CONDA, entry, item.origin, group))


def _rendered_with_lines(draft: Draft, path: Path, text: str) -> tuple[str, dict[int, int]]:
    """Return the rendered YAML, and a map from its line numbers to the template's, for messages."""
    if not re.search(r"\{[{%#]", text):
        return text, {}
    limits.DOCUMENT.check(len(text), path)
    lines = text.split("\n")
    depth = 0
    for at, line in enumerate(lines):
        depth += len(re.findall(r"\{[{%]", line)) - len(re.findall(r"[}%]\}", line))
        if depth <= 0 and re.match(r"\s*(-\s|[\w-]+:)", line):
            lines[at] += f"{_LINE_TAG}{at + 1}{_LINE_TAG}"
        if re.search(r"\{%-?\s*set\b.*#\s*\[.+\]", line):
            draft.warn(Origin(str(path), at + 1), "the selector on this `set` is ignored, so the last value counts")
    output = _render(draft, path, "\n".join(lines))
    tag = re.compile(f"{_LINE_TAG}(\\d+){_LINE_TAG}")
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
        """An undefined value that stays undefined through calls and operators, and renders as _UNKNOWN."""

        def _same(self, *arguments: object, **more: object) -> Unknown:
            return self

        __call__ = __add__ = __radd__ = __mod__ = __rmod__ = _same  # type: ignore[assignment]

        def __str__(self) -> str:
            return _UNKNOWN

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

    names = {"environ": {}, "os": {"environ": {}}, "pin_compatible": _pin_by_name, "pin_subpackage": _pin_by_name}
    try:
        return Sandbox(undefined=Unknown).render(template, names)
    except limits.LimitError as error:
        raise limits.LimitError(error.cause, path) from None
    except Exception as error:  # A template can raise anything.
        origin = Origin(str(path), getattr(error, "lineno", None))
        raise InputError(f"{origin}: the Jinja cannot be rendered: {error}") from None


def _pin_by_name(name: str, *arguments: object, **more: object) -> str:
    """Stand in for `pin_compatible` and `pin_subpackage`. Host and run share one lock, so the name is enough."""
    return name
