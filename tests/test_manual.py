"""Checks that the manual names every command, option, key and folder, and that its links work."""

import re
from pathlib import Path

import pytest

from lockgen.cli.main import build_parser, commands_of
from lockgen.spec.schema import spec_schema

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
SOURCES = sorted((ROOT / "lockgen").rglob("*.py"))
MANUAL = "\n".join(PAGES.values())


def test_every_command_and_its_options_are_in_the_reference():
    rows = PAGES[ROOT / "docs/commands.md"].splitlines()
    for command, parser in commands_of(build_parser()):
        name = command.removeprefix("lockgen ")
        row = next(row for row in rows if re.match(rf"\| \[[^]]*`{name}[ `]", row))
        flags = {action.option_strings[0] for action in parser._actions if action.option_strings}
        flags -= {"-h", "--quiet", "--verbose", "--environment"}
        assert set(re.findall(r"--[a-z-]+", row)) == flags, name


def keys_of(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        schema = list(schema.values())
    for child in schema if isinstance(schema, list) else ():
        yield from keys_of(child)


def test_every_key_of_a_spec_and_every_variable_is_described():
    keys = set(keys_of(spec_schema()))
    variables = {name for path in SOURCES for name in re.findall(r'"(LOCKGEN_[A-Z_]*[A-Z])"', path.read_text())}
    assert len(keys) > 30 and len(variables) > 5
    assert [name for name in keys | variables if not re.search(rf"[`\[.\n]{name}\b", MANUAL)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        linked = (page.parent / path).resolve() if path else page
        assert linked.exists(), path
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[ROOT / "README.md"]


def test_the_architecture_page_names_the_folders_as_they_are():
    page = PAGES[ROOT / "docs/architecture.md"]
    named = {name for cell in re.findall(r"^\| (`.*?) \|", page, re.MULTILINE) for name in re.findall("`(.*?)`", cell)}
    tops = (path.relative_to(ROOT / "lockgen").parts for path in SOURCES)
    assert named == {parts[0] + "/" * (len(parts) > 1) for parts in tops if not parts[0].startswith("__")}
    assert all((ROOT / "lockgen" / path).exists() for path in re.findall(r"`([\w/]+\.py)`", page))
