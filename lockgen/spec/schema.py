"""This module lists the keys that each table of a spec may have, with their types and meanings.

The loader accepts exactly the keys in these tables, and `spec_schema` joins the same tables into a JSON Schema for
editors. The loader checks more than the schema can: version bounds, paths and markers.
"""

from __future__ import annotations

from typing import Any

from lockgen.base.names import MAIN_GROUP
from lockgen.spec.targets import DEFAULT_GLIBC, DEFAULT_MACOS, PLATFORMS

Schema = dict[str, Any]
# The keys of one table, each with the schema of its value.
Keys = dict[str, Schema]

SOURCES = ("conda", "pypi", "recipe")
PREFERENCES = ("unmixed", "conda", "pypi", "conda-first")
RESOLUTIONS = ("dated", "highest", "lowest")
ENVIRONMENT_NAME = r"\w[\w.+-]*"
GROUP_NAME = r"[a-z0-9][a-z0-9_-]*"


def _text(description: str, **more: object) -> Schema:
    return {"description": description, "type": "string", **more}


def _flag(description: str, default: bool) -> Schema:
    return {"description": description, "type": "boolean", "default": default}


def _list(description: str, items: Schema | None = None, **more: object) -> Schema:
    return {"description": description, "type": "array", "items": items or {"type": "string"}, **more}


def _table(description: str, keys: Keys, **more: object) -> Schema:
    """Return the schema of a table that has only these keys."""
    return {"description": description, "type": "object", "properties": keys, "additionalProperties": False, **more}


def _mapping(description: str, value: Schema, **more: object) -> Schema:
    """Return the schema of a table whose keys the user chooses."""
    return {"description": description, "type": "object", "additionalProperties": value, **more}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _references(*names: str) -> Keys:
    return {name: _reference(name) for name in names}


_EXEMPTION = {"description": "With false, the spec's exclude-newer does not apply to this.", "const": False}
BOUND_KEYS = {"version": _text('A PEP 440 bound such as ">=1.2,<2", or "*".'), "exclude-newer": _EXEMPTION}
_MARKER = _text("A PEP 508 marker that says where the entry applies.")
DIRECT_KEYS = {
    "git": _text("A git repository."),
    "ref": _text("With git: a branch, a tag or a commit."),
    "subdirectory": _text("With git: the project's folder in the repository."),
    "url": _text("The URL of a wheel or an sdist."),
    "path": _text("A project's folder, a wheel or an sdist, relative to the spec."),
    "editable": _flag("With path: install the folder in place.", False),
    "requires": _list("With git, url or path: the project's requirements, if its own are dynamic."),
}
PYPI_ENTRY_KEYS = {
    **BOUND_KEYS,
    "marker": _MARKER,
    "extras": _list("The extras to install."),
    "index": _text("The name of the only index that may serve this package."),
    **DIRECT_KEYS,
}
ANY_SOURCE_ENTRY_KEYS = {**PYPI_ENTRY_KEYS, "source": _text("Take it only from this source.", enum=list(SOURCES))}
CONDA_ENTRY_KEYS = {
    "version": _text('A conda bound such as "1.14.*", or "*".'),
    "build": _text('A build string, or a pattern such as "nompi*".'),
    "channel": _text("The only one of the spec's channels that may serve this package."),
    "marker": _MARKER,
    "exclude-newer": _EXEMPTION,
}
GROUP_KEYS = _references("dependencies", "conda-dependencies", "pypi-dependencies")

_SYSTEM_VERSION = r"^\d+(\.\d+){0,2}$"
TARGET_KEYS = {
    "platform": _text("The conda platform, if the target is not named after it.", enum=list(PLATFORMS)),
    "glibc": _text("The oldest glibc to support.", pattern=_SYSTEM_VERSION, default=DEFAULT_GLIBC),
    "macos": _text("The oldest macOS to support.", pattern=_SYSTEM_VERSION, default=DEFAULT_MACOS),
    "cuda": _text('The "CUDA Version" that nvidia-smi prints. Leave it out for no GPU.', pattern=_SYSTEM_VERSION),
    "compute-capability": _text("With cuda: the compute capability of the oldest GPU.", pattern=_SYSTEM_VERSION),
    "metal": _flag("On osx-arm64: use the Apple GPU.", False),
    "require-gpu": _flag("Fail rather than lock packages that cannot use the target's GPU.", True),
    **GROUP_KEYS,
    **_references("groups", "env", "verify"),
}
CHECK_KEYS = {
    "python": _text("Python code."),
    "command": _list("A program and its arguments. No shell reads them."),
    "imports": _text("A folder of code. The third-party modules and names that the code uses must exist."),
    "shared": _list("Paths that a proof's copy of the project links to instead of copying them, such as a data set."),
}
TASK_KEYS = {
    "command": _text("A line for /bin/sh. The arguments of `lockgen run` are added at its end."),
    "depends-on": _list("The tasks to run first.", type=["string", "array"]),
    "cwd": _text("The folder to start in, relative to the spec. The default is the spec's folder."),
    "env": _reference("env"),
}
INDEX_KEYS = {
    "name": _text("The name by which an entry is tied to this index."),
    "url": _text('A URL, a folder, or "pypi".'),
    "explicit": _flag("Serve only the entries that name this index.", False),
    "missing-status": _list("HTTP statuses that mean that the index lacks a project.", {"type": "integer"}),
    "exclude-newer": _EXEMPTION,
}
RULES_KEYS = {
    "files": _list("The project's rule files, relative to the spec."),
    "off": _list("Ids of rules to switch off. A * matches anything."),
}
RECIPE_KEYS = {
    "patches": _list("Patch files to apply to the source, relative to the spec."),
    "checkouts": _mapping("Your own checkouts, by the name that the recipe uses for each.", {"type": "string"}),
}
_SHARED_KEYS = {
    "name": _text("The environment's name. The default is the file's stem.", pattern=f"^{ENVIRONMENT_NAME}$"),
    "extends": _list("The specs to start from, relative to this one.", type=["string", "array"]),
    "python": _text(
        "A minor version, or a range from which the newest that solves on every target is taken.",
        examples=["3.12", ">=3.10"],
    ),
    "channels": _list(
        "Conda channels in strict priority: names, URLs or folders.", minItems=1, default=["conda-forge"]
    ),
    "channel-files": _list("Other addresses at which the channels keep their files, as their base_url says."),
    "indexes": _list(
        "Package indexes. The first that has a name wins.",
        {"anyOf": [{"type": "string"}, _table("An index with a name.", INDEX_KEYS, required=["url"])]},
        default=["pypi"],
    ),
    "find-links": _list("Pages or folders of wheels and sdists."),
    # Editors pass a TOML date to the validator as a string.
    "exclude-newer": _text(
        "Ignore files published after this date or time, or younger than this age.", examples=["2026-12-01", "7 days"]
    ),
    "as-of": _text("Prefer the versions of Python distributions that were current on this day."),
    "resolution": _text(
        "dated gives an old entry the dependencies of its day, highest takes the newest, and lowest the floors.",
        enum=list(RESOLUTIONS),
        default="dated",
    ),
    "prefer": _text(
        "The source at equal version. unmixed keeps compiled packages to one; conda-first takes conda's if it fits.",
        enum=list(PREFERENCES),
        default="unmixed",
    ),
    "align": _flag("Give packages the same version on every target where that can be done.", True),
    "exclude": _list("Distributions to leave out, whatever needs them."),
    "allow-build": _list("Projects whose code may run during a solve to give their metadata."),
    "targets": _mapping(
        "The machines to lock for. The default is linux-64, linux-aarch64 and osx-arm64.",
        {"allOf": [_reference("target"), {"required": ["platform"]}]},
        properties=dict.fromkeys(PLATFORMS, _reference("target")),
    ),
    "rules": _table("Corrections to packages' metadata.", RULES_KEYS),
    "recipes": _mapping(
        "Fallback recipes.",
        _table("Additions to one package's recipe.", RECIPE_KEYS),
        properties={"folders": _list("The project's recipe folders, relative to the spec.")},
    ),
    **GROUP_KEYS,
    **_references("groups", "constraints", "overrides", "env", "verify", "tasks"),
}
# In an environment, `groups` and `targets` may also list the names of those that it keeps.
KEPT_BY_NAME = ("groups", "targets")
ENVIRONMENT_KEYS = {
    key: {"anyOf": [schema, _list(f"The {key} that this environment keeps.")]} if key in KEPT_BY_NAME else schema
    for key, schema in _SHARED_KEYS.items()
    if key != "extends"
}
TOP_LEVEL_KEYS = {
    **_SHARED_KEYS,
    "environments": _mapping(
        "Variants of this spec, each with its own lock and prefix.",
        _table("What differs from the spec that it stands in.", ENVIRONMENT_KEYS),
        propertyNames={"pattern": f"^{GROUP_NAME}$"},
    ),
}

_ENTRY_TABLES = {
    "dependencies": ("Packages by PyPI name. lockgen picks the source on each target.", ANY_SOURCE_ENTRY_KEYS),
    "conda-dependencies": ("Packages that must come from a channel, by conda name.", CONDA_ENTRY_KEYS),
    "pypi-dependencies": ("Packages that are asked for from an index.", PYPI_ENTRY_KEYS),
    "constraints": ("Bounds that apply if something else brings the package in.", BOUND_KEYS),
    "overrides": ("Bounds that replace the bounds that packages declare.", BOUND_KEYS),
}


def spec_schema(*, for_pyproject: bool = False) -> Schema:
    """Return the JSON Schema of a spec, or of a pyproject.toml whose `[tool.lockgen]` is one."""
    definitions = {}
    for name, (description, keys) in _ENTRY_TABLES.items():
        # TOML reads `ruamel.yaml = "*"` as a table within the table.
        dotted_name = {"allOf": [_reference(name)], "propertyNames": {"not": {"enum": list(keys)}}}
        definitions[name] = _mapping(description, {"anyOf": [keys["version"], _table("An entry.", keys), dotted_name]})
    definitions["groups"] = _mapping(
        "Dependency groups, such as dev and test.",
        _table("Packages that an install may leave out.", GROUP_KEYS),
        propertyNames={"pattern": f"^{GROUP_NAME}$", "not": {"const": MAIN_GROUP}},
    )
    expanded = _table(
        "A value that uses other variables.", {"expand": _text("Text with ${NAME} in it.")}, required=["expand"]
    )
    definitions["env"] = _mapping(
        "Variables that activation sets.",
        {"anyOf": [{"type": ["string", "integer"]}, expanded]},
        propertyNames={"pattern": "^[A-Za-z_][A-Za-z0-9_]*$"},
    )
    definitions["verify"] = _mapping(
        "Checks that `lockgen verify` and `--prove` run in the environment.",
        _table(
            "Something that must succeed.",
            CHECK_KEYS,
            oneOf=[{"required": [kind]} for kind in ("python", "command", "imports")],
        ),
    )
    definitions["tasks"] = _mapping(
        "Commands that `lockgen run NAME` starts.",
        {"anyOf": [TASK_KEYS["command"], _table("A task.", TASK_KEYS)]},
        propertyNames={"pattern": f"^{ENVIRONMENT_NAME}$"},
    )
    definitions["target"] = _table("One kind of machine.", TARGET_KEYS)
    spec = _table("An environment of conda packages and wheels.", TOP_LEVEL_KEYS)
    if not for_pyproject:
        spec["anyOf"] = [{"required": ["python"]}, {"required": ["extends"]}]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "lockgen spec",
        **({"properties": {"tool": {"properties": {"lockgen": spec}}}} if for_pyproject else spec),
        "definitions": definitions,
    }
