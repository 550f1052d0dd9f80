"""Reads conda's environment.yml, with the keys and the selectors that conda-lock and mamba add to it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from lockgen.base.toml import Origin, Value
from lockgen.edit.entry import CONDA
from lockgen.edit.importers.conda_export import add_conda_list
from lockgen.edit.importers.conditions import ALWAYS, Condition, selector_condition
from lockgen.edit.importers.draft import Dependency, Draft, group_name
from lockgen.edit.importers.packages import read_conda
from lockgen.edit.importers.requirements import PipReader
from lockgen.edit.importers.yaml_document import YamlDocument, items_at, mapping_items, values_at

_KEYS = (
    *("name", "channels", "dependencies", "variables", "prefix"),
    *("platforms", "category", "pip-repositories", "allow-pypi-requests"),
)


def read_environment(draft: Draft, document: YamlDocument, group: str | None) -> None:
    """Add an environment file to the draft. Its packages go to `group`, or to the file's own category."""
    root = document.root

    def texts_at(key: str) -> Iterator[tuple[str, Origin]]:
        for value in values_at(root, key):
            for item in value.one_or_more():
                if text := item.text():
                    yield text, item.origin

    for key, value in mapping_items(root):
        if key.lower() not in _KEYS:
            draft.not_carried(value.origin, f'the key "{key}"', "an environment file has no such key")
    if not values_at(root, "dependencies"):
        draft.fail(root.origin, "there is no dependencies key, so this is not an environment file")
    for name, _ in texts_at("name"):
        draft.set_name(name)
    for _, origin in texts_at("prefix"):
        draft.note(origin, "prefix is left out: `lockgen install --prefix` chooses the folder")
    for name, origin in texts_at("platforms"):
        draft.add_platform(name, origin)
    for key, add in (("channels", draft.add_channel), ("pip-repositories", draft.add_index)):
        for text, origin in texts_at(key):
            with draft.reading(origin):
                add(text, origin)
    if any(text.lower() in ("false", "no", "off") for text, _ in texts_at("allow-pypi-requests")):
        draft.default_index = None
    for table in values_at(root, "variables"):
        for name, value in mapping_items(table):
            draft.set_variable(name, value.text() or "", value.origin, _condition(draft, document, value).platforms)
    group = group or next((group_name(text) for text, _ in texts_at("category")), "main")
    _read_dependencies(draft, document, group, "".join(text for text, _ in texts_at("prefix")))


def _read_dependencies(draft: Draft, document: YamlDocument, group: str, prefix: str) -> None:
    conda: list[Dependency] = []
    pip_lines: list[Value] = []
    for item in items_at(document.root, "dependencies"):
        for key, value in mapping_items(item) if isinstance(item.raw, dict) else [("", item)]:
            condition = _key_condition(key, value) & _condition(draft, document, value)
            if key.lower() == "pip":
                pip_lines += value.one_or_more()
                continue
            text = value.text()
            if text and _applies(draft, value, condition):
                with draft.reading(value.origin):
                    entry = read_conda(draft, _validated(text), value.origin).changed(marker=condition.marker)
                    conda.append(Dependency(CONDA, entry, value.origin, group))
    add_conda_list(draft, conda, document.root.origin, prefix)
    for line in pip_lines:
        condition = _condition(draft, document, line)
        if isinstance(line.raw, dict):  # YAML reads `- --index-url: URL` and `- -r: FILE` as mappings.
            text = " ".join(f"{key} {value.text() or ''}" for key, value in mapping_items(line))
        else:
            text = line.text()
        if text and _applies(draft, line, condition):
            reader = PipReader(draft, group, marker=condition.marker, open_files=(Path(document.path),))
            reader.read_line(text, line.origin)


def _validated(text: str) -> str:
    if re.search(r"\s-\s", text):
        raise ValueError("the next lines are indented below this one; line them up, or end `- pip:` with its colon")
    return text


def _key_condition(key: str, value: Value) -> Condition:
    """Return where a line applies that is written in mamba's form, `- sel(linux): name`."""
    selector = re.fullmatch(r"sel\((.+)\)", key)
    condition = selector_condition(selector[1]) if selector else None
    if condition is None and key.lower() not in ("", "pip"):
        value.report("expected a package, `pip:` or `sel(linux):`", 'write a bound as "- name>=1.2", with no colon')
    return condition or ALWAYS


def _condition(draft: Draft, document: YamlDocument, value: Value) -> Condition:
    condition, unknown = document.condition(value)
    if unknown:
        draft.warn(value.origin, "the text in brackets is no selector that lockgen knows, so the line always applies")
    return condition


def _applies(draft: Draft, value: Value, condition: Condition) -> bool:
    if not condition.cases:
        draft.not_carried(value.origin, "this line", "its selector matches nothing that lockgen locks for")
    return bool(condition.cases)
