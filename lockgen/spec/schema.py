"""A JSON Schema of the spec, for editors. `load_spec` checks more: version bounds, paths and markers."""

from __future__ import annotations

from typing import Any

from lockgen.spec.targets import DEFAULT_GLIBC, DEFAULT_MACOS, PLATFORMS

Schema = dict[str, Any]


def spec_schema() -> Schema:
    definitions = {**_entry_tables(), "groups": _groups(), "env": _env(), "verify": _verify(), "target": _target()}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "lockgen spec",
        **_table("An environment of conda packages and wheels.", _top_level()),
        "anyOf": [{"required": ["python"]}, {"required": ["extends"]}],
        "definitions": definitions,
    }


def _text(description: str, **more: object) -> Schema:
    return {"description": description, "type": "string", **more}


def _flag(description: str, default: bool) -> Schema:
    return {"description": description, "type": "boolean", "default": default}


def _list(description: str, items: Schema | None = None, **more: object) -> Schema:
    return {"description": description, "type": "array", "items": items or {"type": "string"}, **more}


def _table(description: str, keys: dict[str, Schema], **more: object) -> Schema:
    return {"description": description, "type": "object", "properties": keys, "additionalProperties": False, **more}


def _by_name(description: str, value: Schema, **more: object) -> Schema:
    return {"description": description, "type": "object", "additionalProperties": value, **more}


def _refs(*names: str) -> dict[str, Schema]:
    return {name: {"$ref": f"#/definitions/{name}"} for name in names}


def _dependency_tables() -> dict[str, Schema]:
    return _refs("dependencies", "conda-dependencies", "pypi-dependencies")


def _top_level() -> dict[str, Schema]:
    index = _table(
        "An index with a name.",
        {
            "name": _text("The name by which an entry is tied to this index."),
            "url": _text('A URL, a folder, or "pypi".'),
            "explicit": _flag("Serve only the entries that name this index.", False),
            "missing-status": _list("HTTP statuses that mean that it lacks a project.", {"type": "integer"}),
        },
        required=["url"],
    )
    rules = {
        "files": _list("The project's rule files, relative to the spec."),
        "off": _list("Ids of rules to switch off; * matches anything."),
    }
    return {
        "name": _text("The environment's name. The default is the file's stem.", pattern=r"^\w[\w.+-]*$"),
        "extends": _list("The specs to start from, relative to this one.", type=["string", "array"]),
        "python": _text(
            "A minor version, or a range: the newest that solves on every target.", examples=["3.12", ">=3.10"]
        ),
        "channels": _list(
            "Conda channels in strict priority: names, URLs or folders.", minItems=1, default=["conda-forge"]
        ),
        "indexes": _list(
            "Package indexes. The first that has a name wins.", {"anyOf": [{"type": "string"}, index]}, default=["pypi"]
        ),
        "find-links": _list("Pages or folders of wheels and sdists."),
        # Editors pass a TOML date to the validator as a string.
        "exclude-newer": _text("Ignore packages published after this date or time."),
        "as-of": _text("Take the versions of Python distributions that were released by this day."),
        "prefer": _text(
            "The source of a [dependencies] entry at equal version; conda-first takes conda's wherever it fits.",
            enum=["conda", "pypi", "conda-first"],
            default="conda",
        ),
        "align": _flag("Give named packages the same version on every target where that can be done.", True),
        "exclude": _list("Distributions to leave out, whatever needs them."),
        "allow-build": _list("Projects whose code may run during a solve to give their metadata."),
        "targets": _by_name(
            "The machines to lock for. The default is linux-64, linux-aarch64 and osx-arm64.",
            {"allOf": [_refs("target")["target"], {"required": ["platform"]}]},
            properties=dict.fromkeys(PLATFORMS, _refs("target")["target"]),
        ),
        "rules": _table("Knowledge about packages that their metadata lacks.", rules),
        "recipes": _recipes(),
        **_dependency_tables(),
        **_refs("groups", "constraints", "overrides", "env", "verify"),
    }


def _recipes() -> Schema:
    options = {
        "patches": _list("Patch files to apply to the source, relative to the spec."),
        "checkouts": _by_name("Your own checkouts, by the name under which the recipe asks.", {"type": "string"}),
    }
    return _by_name(
        "Fallback recipes.",
        _table("Additions to one package's recipe.", options),
        properties={"folders": _list("The project's recipe folders, relative to the spec.")},
    )


def _target() -> Schema:
    version = r"^\d+(\.\d+){0,2}$"
    keys = {
        "platform": _text("Needed when the target is not named after its platform.", enum=list(PLATFORMS)),
        "glibc": _text("The oldest glibc to support.", pattern=version, default=DEFAULT_GLIBC),
        "macos": _text("The oldest macOS to support.", pattern=version, default=DEFAULT_MACOS),
        "cuda": _text('The "CUDA Version" that nvidia-smi prints. Absent means no GPU.', pattern=version),
        "compute-capability": _text("With cuda: that of the oldest GPU to support.", pattern=version),
        "metal": _flag("Use the Apple GPU; for osx-arm64.", False),
        "require-gpu": _flag("Fail rather than lock packages that cannot use the target's GPU.", True),
    }
    return _table("One kind of machine.", {**keys, **_dependency_tables(), **_refs("groups", "env", "verify")})


def _groups() -> Schema:
    names = {"pattern": "^[a-z0-9][a-z0-9_-]*$", "not": {"const": "main"}}
    group = _table("Packages that an install may leave out.", _dependency_tables())
    return _by_name("Dependency groups, such as dev and test.", group, propertyNames=names)


def _env() -> Schema:
    names = {"pattern": "^[A-Za-z_][A-Za-z0-9_]*$"}
    expanded = _table("A value that names others.", {"expand": _text("Text with ${NAME} in it.")}, required=["expand"])
    value = {"anyOf": [{"type": ["string", "integer"]}, expanded]}
    return _by_name("Variables that activation sets.", value, propertyNames=names)


def _verify() -> Schema:
    keys = {
        "python": _text("Python code."),
        "command": _list("A program and its arguments; no shell reads them."),
        "imports": _text("A folder whose code must find every name that it imports."),
    }
    check = _table("Something that must succeed.", keys, minProperties=1, maxProperties=1)
    return _by_name("Checks that `lockgen verify` runs in the environment.", check)


def _entry_tables() -> dict[str, Schema]:
    version = {"version": _text('A PEP 440 bound such as ">=1.2,<2", or "*".')}
    marker = {"marker": _text("A PEP 508 marker that says where the entry applies.")}
    pypi = {
        **version,
        **marker,
        "extras": _list("The extras to install."),
        "index": _text("The name of the only index that may serve this package."),
        "git": _text("A git repository."),
        "ref": _text("With git: a branch, a tag or a commit."),
        "subdirectory": _text("With git: the project's folder in the repository."),
        "url": _text("The URL of a wheel or an sdist."),
        "path": _text("A project's folder, a wheel or an sdist, relative to the spec."),
        "editable": _flag("With path: install the folder in place.", False),
        "requires": _list("With git, url or path: the project's requirements, where its own are dynamic."),
    }
    conda = {
        "version": _text('A conda bound such as "1.14.*", or "*".'),
        "build": _text('A build string, or a pattern such as "nompi*".'),
        "channel": _text("The only one of the spec's channels that may serve this package."),
        **marker,
    }
    source = {"source": _text("Insist on one source.", enum=["conda", "pypi", "recipe"])}
    tables = {
        "dependencies": ("Packages by PyPI name. lockgen picks the source on each target.", {**pypi, **source}),
        "conda-dependencies": ("Packages that must come from a channel, by conda name.", conda),
        "pypi-dependencies": ("Packages that are asked for from an index.", pypi),
        "constraints": ("Bounds that apply if something else brings the package in.", version),
        "overrides": ("Bounds that replace those that packages declare.", version),
    }
    return {name: _entries(name, *table) for name, table in tables.items()}


def _entries(name: str, description: str, keys: dict[str, Schema]) -> Schema:
    # TOML reads `ruamel.yaml = "*"` as a table within the table.
    dotted = {"allOf": [_refs(name)[name]], "propertyNames": {"not": {"enum": list(keys)}}}
    return _by_name(description, {"anyOf": [keys["version"], _table("An entry.", keys), dotted]})
