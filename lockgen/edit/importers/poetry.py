"""Poetry's tables in a pyproject.toml."""

from __future__ import annotations

import re

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.base.toml import Value
from lockgen.edit.importers import addresses
from lockgen.edit.importers.conditions import both
from lockgen.edit.importers.draft import Draft, Wanted, group_name
from lockgen.edit.importers.packages import want
from lockgen.edit.importers.table_entries import table_entry, texts


def read_poetry(draft: Draft, poetry: Value, table: str, main: str) -> None:
    draft.set_name(poetry["name"].text())
    sources = {"pypi": "pypi"}
    for source in poetry["source"].items():
        name, priority = source["name"].text() or "", source["priority"].text()
        if name.lower() != "pypi":
            with draft.reading(source.origin):
                sources[name.lower()] = addresses.add_index(
                    draft, source["url"].text() or "", source.origin, name=name, explicit=priority == "explicit"
                )
    primary = [
        source for source in poetry["source"].items() if source["priority"].text() in (None, "primary", "default")
    ]
    # A primary source turns PyPI off, unless PyPI is listed too.
    if primary and not any((source["name"].text() or "").lower() == "pypi" for source in poetry["source"].items()):
        draft.default_index = None
    extras = {
        group_name(extra): set(map(canonicalize_name, texts(names)))
        for extra, names in poetry["extras"].table().items()
    }
    sections = [(main, poetry["dependencies"]), ("dev", poetry["dev-dependencies"])]
    for name, group in poetry["group"].table().items():
        sections.append((group_name(name), group["dependencies"]))
        for included in texts(group["include-groups"]):
            sections.append((group_name(name), poetry["group"][included]["dependencies"]))
    for group_of_section, section in sections:
        for name, alternatives in section.table().items():
            for value in alternatives.items() if isinstance(alternatives.raw, list) else [alternatives]:
                groups = [group_of_section]
                if value["optional"].flag(False):
                    groups = [extra for extra, names in extras.items() if canonicalize_name(name) in names]
                    if not groups:
                        draft.not_carried(value.origin, name, "it is optional, and no extra of Poetry's names it")
                for group in groups:
                    with draft.reading(value.origin):
                        _dependency(draft, name, value, table, group, sources)


def _dependency(draft: Draft, name: str, value: Value, table: str, group: str, sources: dict[str, str]) -> None:
    bound = pep_440((value["version"] if isinstance(value.raw, dict) else value).text() or "*")
    entry = table_entry(draft, name, value, bound, ("optional", "python", "platform", "source"))
    pythons = (
        f'python_{"full_" * (clause.version.count(".") > 1)}version {clause.operator} "{clause.version}"'
        for clause in sorted(SpecifierSet(pep_440(value["python"].text() or "*")), key=str)
    )
    platform = value["platform"].text()
    entry = entry.changed(marker=both(entry.text("marker"), *pythons, platform and f'sys_platform == "{platform}"'))
    if source := value["source"].text():
        if source.lower() not in sources:
            raise ValueError(f'there is no [[tool.poetry.source]] named "{source}"')
        if source.lower() == "pypi":
            table = "pypi-dependencies"
        else:
            entry = entry.changed(index=sources[source.lower()])
    want(draft, Wanted(table, entry, value.origin, group))


def pep_440(bound: str) -> str:
    """Poetry's `^1.2`, `~1.2` and bare versions."""
    if "|" in bound:
        raise ValueError(f'"{bound}" offers alternatives, which PEP 440 cannot say; write one range')
    clauses = []
    for operator, version in re.findall(r"([\^~<>=!]*)\s*([^\s,\^~<>=]+)", bound):
        if operator in ("^", "~"):
            release = Version(version).release
            first_nonzero = next((at for at, number in enumerate(release) if number), len(release) - 1)
            at = first_nonzero if operator == "^" else min(1, len(release) - 1)
            clauses += [f">={version}", "<" + ".".join(map(str, (*release[:at], release[at] + 1)))]
        elif version != "*":
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(clauses)
