"""conda's environment.yml, with the keys and the selectors that conda-lock and mamba add to it."""

from __future__ import annotations

import re
from pathlib import Path

from lockgen.base.toml import Origin, Value
from lockgen.edit.entry import CONDA
from lockgen.edit.importers.conda_export import add_conda_list
from lockgen.edit.importers.conditions import ALWAYS, Condition, selector_condition
from lockgen.edit.importers.draft import Dependency, Draft, group_name
from lockgen.edit.importers.packages import read_conda
from lockgen.edit.importers.requirements import PipReader
from lockgen.edit.importers.yaml_document import YamlDocument, pairs, under

_KEYS = (
    *("name", "channels", "dependencies", "variables", "prefix"),
    *("platforms", "category", "pip-repositories", "allow-pypi-requests"),
)


def read_environment(draft: Draft, document: YamlDocument, group: str | None) -> None:
    root = document.root

    def texts(key: str) -> list[tuple[str, Origin]]:
        values = (item for value in under(root, key) for item in value.one_or_more())
        return [(text, item.origin) for item in values if (text := item.text())]

    for key, value in pairs(root):
        if key.lower() not in _KEYS:
            draft.not_carried(value.origin, f'the key "{key}"', "an environment file has no such key")
    if not under(root, "dependencies"):
        draft.fail(root.origin, "there is no dependencies key, so this is not an environment file")
    for name, _ in texts("name"):
        draft.set_name(name)
    for _, origin in texts("prefix"):
        draft.note(origin, "prefix is left out: `lockgen install --prefix` chooses the folder")
    for name, origin in texts("platforms"):
        draft.add_platform(name, origin)
    for key, add in (("channels", draft.add_channel), ("pip-repositories", draft.add_index)):
        for text, origin in texts(key):
            with draft.reading(origin):
                add(text, origin)
    if any(text.lower() in ("false", "no", "off") for text, _ in texts("allow-pypi-requests")):
        draft.default_index = None
    for name, value in (pair for table in under(root, "variables") for pair in pairs(table)):
        draft.set_variable(name, value.text() or "", value.origin, _condition(draft, document, value).platforms)
    group = group or next((group_name(text) for text, _ in texts("category")), "main")
    conda: list[Dependency] = []
    pip: list[tuple[Value, Condition]] = []
    for item in (item for value in under(root, "dependencies") for item in value.items()):
        for key, value in pairs(item) if isinstance(item.raw, dict) else [("", item)]:
            condition = _selected(key, value) & _condition(draft, document, value)
            if key.lower() == "pip":
                pip += ((line, _condition(draft, document, line)) for line in value.one_or_more())
            elif (text := value.text() or "") and _applies(draft, value, condition):
                with draft.reading(value.origin):
                    entry = read_conda(draft, _checked(text), value.origin).changed(marker=condition.marker)
                    conda.append(Dependency(CONDA, entry, value.origin, group))
    add_conda_list(draft, conda, root.origin, "".join(text for text, _ in texts("prefix")))
    for line, condition in pip:
        # YAML reads `- --index-url: URL` and `- -r: FILE` as mappings.
        words = [f"{key} {value.text() or ''}" for key, value in pairs(line)] if isinstance(line.raw, dict) else []
        if (text := " ".join(words) or line.text() or "") and _applies(draft, line, condition):
            PipReader(draft, group, marker=condition.marker, open_files=(Path(document.path),)).line(text, line.origin)


def _checked(text: str) -> str:
    if re.search(r"\s-\s", text):
        raise ValueError("the next lines are indented below this one; line them up, or end `- pip:` with its colon")
    return text


def _selected(key: str, value: Value) -> Condition:
    """mamba's form: `- sel(linux): name`."""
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
