"""A conda-build recipe. As with conda-lock, host and run requirements are the main ones, and tests are `dev`."""

from __future__ import annotations

import re
from pathlib import Path

from lockgen.base.toml import Value
from lockgen.edit.entry import CONDA
from lockgen.edit.importers import addresses
from lockgen.edit.importers.draft import Draft, Wanted
from lockgen.edit.importers.packages import read_conda, want
from lockgen.edit.importers.templates import UNKNOWN, rendered
from lockgen.edit.importers.yaml_document import YamlDocument, under
from lockgen.spec.model import MAIN_GROUP

_LEFT_OUT = {
    ("requirements", "build"): "they are tools for building the package",
    ("requirements", "run_constrained"): "[constraints] holds PyPI names only",
    ("build", "skip"): "choose the platforms with --platform",
}


def read_meta_yaml(draft: Draft, path: Path, text: str, group: str | None) -> None:
    document = YamlDocument(path, *rendered(draft, path, text))
    root = document.root
    outputs = [item for value in under(root, "outputs") for item in value.items()]
    names = [*under(root, "package", "name"), *(name for output in outputs for name in under(output, "name"))]
    own = [(name.text() or "").lower() for name in names]
    draft.set_name(next((name for name in own if UNKNOWN not in name), None))
    for key, add in (("channels", addresses.add_channel), ("pip-repositories", addresses.add_index)):
        for item in (item for value in under(root, "extra", key) for item in value.items()):
            with draft.reading(item.origin):
                add(draft, item.text() or "", item.origin)
    for recipe in (root, *outputs):
        sections = [(value, "dev") for value in under(recipe, "test", "requires")]
        for requirements in under(recipe, "requirements"):
            # An output may give its run requirements as a plain list.
            is_list = isinstance(requirements.raw, list)
            found = [requirements] if is_list else [*under(requirements, "host"), *under(requirements, "run")]
            sections = [*((value, MAIN_GROUP) for value in found), *sections]
        for section, own_group in sections:
            for item in section.items():
                with draft.reading(item.origin):
                    _requirement(draft, document, item, group or own_group, own)
        for (table, key), why in _LEFT_OUT.items():
            tables = (section for section in under(recipe, table) if isinstance(section.raw, dict))
            for value in (value for section in tables for value in under(section, key) if value.given):
                draft.not_carried(value.origin, f"{table}.{key}", why)
    document.raise_problems()


def _requirement(draft: Draft, document: YamlDocument, item: Value, group: str, own: list[str]) -> None:
    text = (item.text() or "").strip()
    if not text:
        return
    name = re.split(r"[\s<>=!~]", text, maxsplit=1)[0]
    condition, unknown = document.condition(item)
    if UNKNOWN in name:
        draft.not_carried(item.origin, "this requirement", "only conda-build's configuration knows its name")
    elif name.lower() in own:
        draft.note(item.origin, f"{name} is left out, as this recipe builds it")
    elif unknown or not condition.cases:
        why = "needs conda-build's configuration" if unknown else "matches nothing that lockgen locks for"
        draft.not_carried(item.origin, name, f"its selector {why}")
    else:
        if UNKNOWN in text:
            draft.not_carried(item.origin, f"the bound of {name}", "only conda-build's configuration knows it")
            text = name
        # conda-build reads `python 3.11` as 3.11.*, and `numpy x.x` as whichever it builds with.
        text = re.sub(r"^(\S+\s+\d[\w.]*)$", r"\1.*", text.removesuffix(" x.x"))
        entry = read_conda(draft, text, item.origin).changed(marker=condition.marker)
        want(draft, Wanted(CONDA, entry, item.origin, group))
