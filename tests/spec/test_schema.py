import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

import lockgen
from lockgen.base.toml import Value
from lockgen.spec.schema import spec_schema

SCHEMA = spec_schema()
ENVIRONMENTS = sorted((Path(__file__).parents[2] / "environments").glob("*.toml"))

# One of every kind of table, so that the reader shows which keys each may have.
EVERY_TABLE = """
python = "3.11"
exclude-newer = 2026-01-01
indexes = [{ url = "pypi" }]
dependencies = { a = { version = "*" }, ruamel.yaml = "*" }
conda-dependencies.b = { version = "*" }
pypi-dependencies.c = { version = "*" }
constraints.d = { version = "*" }
overrides.e = { version = "*" }
groups.dev.dependencies.f = { version = "*" }
verify.g = { python = "pass" }
rules = {}
recipes = { folders = [], h5py = { patches = [], checkouts.source = "." } }
targets.gpu = { platform = "linux-64", groups.dev = {} }
targets.osx-arm64 = {}
"""


def mistakes(text):
    # As an editor does it: dates become strings.
    data = json.loads(json.dumps(tomllib.loads(text), default=str))
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(data)]


def resolved(schema):
    if "$ref" in schema:
        return SCHEMA["definitions"][schema["$ref"].rpartition("/")[2]]
    if "allOf" in schema:
        return resolved(schema["allOf"][0])
    return next((choice for choice in schema.get("anyOf", ()) if "properties" in choice), schema)


def keys_at(path):
    schema = SCHEMA
    for key in path:
        named = schema.get("properties", {})
        schema = resolved(schema["items"] if isinstance(key, int) else named.get(key, schema["additionalProperties"]))
    return set(schema["properties"])


def test_the_command_prints_a_valid_schema(bare_world):
    printed = json.loads(bare_world.run("schema").out)
    Draft7Validator.check_schema(printed)
    assert printed == SCHEMA


def test_every_table_has_the_keys_that_the_reader_accepts(tmp_path, monkeypatch):
    accepted = {}
    allow_only = Value.allow_only

    def record(value, keys, *rest):
        if value.document.path.name == "spec.toml":
            accepted[value.key] = set(keys)
        allow_only(value, keys, *rest)

    monkeypatch.setattr(Value, "allow_only", record)
    lockgen.load_spec(tmp_path / "spec.toml", text=EVERY_TABLE)
    assert len(accepted) >= 15
    assert {path: keys_at(path) for path in accepted} == accepted
    assert mistakes(EVERY_TABLE) == []


@pytest.mark.parametrize("path", ENVIRONMENTS, ids=lambda path: path.name)
def test_the_shipped_environments_are_valid(path):
    assert mistakes(path.read_text()) == []


@pytest.mark.parametrize(
    "text",
    [
        "python = 3.11",
        'name = "x"',
        'python = "3.11"\nplatforms = []',
        'python = "3.11"\n[targets.gpu]',
        'python = "3.11"\n[targets.linux-64]\ncuda = 12.4',
        'python = "3.11"\n[dependencies]\na = { version = "*", build = "x" }',
        'python = "3.11"\n[dependencies]\na = { source = "pip" }',
        'python = "3.11"\n[groups.main.dependencies]',
        'python = "3.11"\n[verify.a]',
        'python = "3.11"\n[recipes]\nfolder = ["."]',
    ],
)
def test_the_schema_rejects_what_the_reader_rejects(tmp_path, text):
    with pytest.raises(lockgen.InputError):
        lockgen.load_spec(tmp_path / "spec.toml", text=text)
    assert mistakes(text)
