"""Reads any conda-lock v1 file, together with the extra data that lockgen stores in its own locks."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.base.locations import file_name, is_parsable
from lockgen.base.variables import Expanded
from lockgen.lock.model import BuildRequirement, Lock, LockedDay, LockedPackage, LockedTarget, Manager, RuleBound
from lockgen.lock.plain_yaml import read_yaml
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT, LOCK_SUFFIX
from lockgen.spec.targets import PLATFORMS, Target

T = TypeVar("T")

# Format 2 adds variables whose values refer to other variables.
FORMAT = 2

# lockgen's own data is stored under these keys of `metadata.custom_metadata`.
FORMAT_KEY = "lockgen.format"
NAME_KEY = "lockgen.name"
ENVIRONMENT_KEY = "lockgen.environment"
COMPANIONS_KEY = "lockgen.companions"

_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_MERGE_HINT = "run `lockgen solve` on its spec, which keeps both sides' versions where they fit"
_INVALID_HINT = "restore it from version control, or write a new one with `lockgen solve SPEC --upgrade`"


class NewerFormatError(InputError):
    """The file was written by a newer lockgen, so this version must neither read nor overwrite it."""


class _Malformed(Exception):
    """A value in the lock has the wrong type or form."""


def target_key(platform: str) -> str:
    """Return the `custom_metadata` key of a target's settings and requirements."""
    return f"lockgen.{platform}"


def proof_key(platform: str) -> str:
    """Return the `custom_metadata` key of the checks that passed on a target."""
    return f"lockgen.{platform}.proof"


def days_key(platform: str) -> str:
    """Return the `custom_metadata` key of the days that hold a target's packages."""
    return f"lockgen.{platform}.days"


def text_keys(platform: str) -> dict[str, str]:
    """Return the `custom_metadata` key of each field of `LockedTarget` that is stored as plain text."""
    names = {
        "shipped_rules": "rules",
        "preferences": "preferences",
        "cutoff": "exclude-newer",
        "wheels_because_of": "family",
    }
    return {field: f"lockgen.{platform}.{name}" for field, name in names.items()}


def package_key(platform: str, manager: str, name: str) -> str:
    """Return the `custom_metadata` key of a package's extra fields."""
    return f"lockgen.{platform}.{manager}.{name}"


def companion_path(path: Path, target_name: str) -> Path:
    """Return the path of a target's companion file.

    conda-lock's format holds one target for each platform, so each further target gets a file of its own.
    """
    return path.with_name(f"{path.name.removesuffix(LOCK_SUFFIX)}.{target_name}{LOCK_SUFFIX}")


def read_lock(path: str | os.PathLike[str]) -> Lock:
    """Read a lock, including the targets in its companion files."""
    path = Path(path)
    lock, companions = _read_file(path)
    return lock.joined(_read_file(file)[0] for file in companions)


def companions_of(path: Path) -> list[Path]:
    """Return the paths of the companion files that a lock file names."""
    return _read_file(path)[1]


def _read_file(path: Path) -> tuple[Lock, list[Path]]:
    return parse_lock(read_text(path, limits.LOCK), path)


def parse_lock(text: str, path: Path) -> tuple[Lock, list[Path]]:
    """Parse the text of one lock file, and return its lock and the paths of its companion files."""
    marker = f"\n{text}".find("\n<<<<<<< ")
    if marker >= 0:
        line = text.count("\n", 0, marker) + 1
        raise InputError(f"{path}:{line}: the lock has an unresolved merge conflict", hint=_MERGE_HINT)
    document = read_yaml(text, path, hint=_INVALID_HINT)
    try:
        return _parse_document(_expect(document, dict, "the file"), path)
    except limits.LimitError as error:
        raise limits.LimitError(error.cause, path) from error
    except _Malformed as error:
        raise InputError(f"{path}: not a valid lock: {error}", hint=_INVALID_HINT) from error


def _expect(value: object, kind: type[T], key: str, *, free: bool = False) -> T:
    """Return the value if it has the right type. `free` text is never parsed further, so its limits are looser."""
    if not isinstance(value, kind):
        wanted = {dict: "a mapping", list: "a list", str: "a string", bool: "true or false"}[kind]
        raise _Malformed(f"{key} is missing" if value is None else f"{key} should be {wanted}")
    if isinstance(value, str):
        (limits.check_parentheses if free else limits.check_expression)(value)
    return value


def _expect_match(value: object, pattern: str, key: str) -> str:
    text = _expect(value, str, key)
    if not re.fullmatch(pattern, text):
        raise _Malformed(f'{key} cannot be "{text[:80]}"')
    return text


def _expect_url(value: object, key: str) -> str:
    text = _expect_match(value, r"[^\x00-\x1f\x7f]+", key)
    if not is_parsable(text):
        raise _Malformed(f"{key} is not a valid URL")
    return text


def _expect_strings(value: object, key: str) -> tuple[str, ...]:
    return tuple(_expect(item, str, f"an item of {key}") for item in _expect(value or [], list, key))


def _expect_string_map(value: object, key: str, *, free: bool = False) -> dict[str, str]:
    items = _expect(value or {}, dict, key).items()
    return {name: _expect(item, str, f"{key}.{name}", free=free) for name, item in items}


def _embedded_json(custom: dict[str, str], key: str, kind: type[T]) -> T:
    """Parse the JSON that is stored as a string under a key of `custom_metadata`. A missing key is empty."""
    if key not in custom:
        return kind()
    limits.LOCK_DETAIL.check(len(custom[key]))
    try:
        value = json.loads(custom[key])
        if "\\u" in custom[key]:
            json.dumps(value, ensure_ascii=False).encode()  # Fails on a lone surrogate, which could not be printed.
        return _expect(value, kind, key)
    except (ValueError, RecursionError) as error:
        raise _Malformed(f"custom_metadata.{key} is not valid JSON") from error


def _parse_document(document: dict[str, Any], path: Path) -> tuple[Lock, list[Path]]:
    _expect_match(document.get("version"), "1", "version")
    metadata = _expect(document.get("metadata"), dict, "metadata")
    custom = _expect_string_map(_unless_null(metadata.get("custom_metadata")), "metadata.custom_metadata", free=True)
    if int(_expect_match(custom.get(FORMAT_KEY, "0"), r"[0-9]{1,9}", FORMAT_KEY)) > FORMAT:
        raise NewerFormatError(
            f"{path} is in lockgen's format {custom[FORMAT_KEY]}; this lockgen reads up to {FORMAT}",
            hint="upgrade lockgen",
        )
    platforms = _expect_strings(_expect(metadata.get("platforms"), list, "metadata.platforms"), "metadata.platforms")
    targets, other_targets = [], []
    for platform, packages in _packages_by_platform(document, platforms, custom).items():
        if platform in PLATFORMS:
            targets.append(_parse_target(platform, tuple(packages[key] for key in sorted(packages)), custom))
        else:
            other_targets.append(LockedTarget(Target(platform, platform), tuple(packages.values())))
    channels = []
    for channel in _expect(metadata.get("channels") or [], list, "metadata.channels"):
        url = channel if isinstance(channel, str) else _expect(channel, dict, "a channel").get("url")
        channels.append(_expect_url(url, "a channel's url"))
    sources = _expect_strings(metadata.get("sources"), "metadata.sources")
    lock = Lock(
        name=custom.get(NAME_KEY) or path.name.removesuffix(LOCK_SUFFIX).removesuffix(".yml"),
        source=sources[0] if sources else "",
        channels=tuple(channels),
        targets=tuple(targets),
        by_lockgen=FORMAT_KEY in custom,
        other_targets=tuple(other_targets),
        environment=_expect_match(custom.get(ENVIRONMENT_KEY, DEFAULT_ENVIRONMENT), _NAME, ENVIRONMENT_KEY),
    )
    names = (_expect_match(name, _NAME, COMPANIONS_KEY) for name in _embedded_json(custom, COMPANIONS_KEY, list))
    return lock, [companion_path(path, name) for name in names]


def _packages_by_platform(
    document: dict[str, Any], platforms: tuple[str, ...], custom: dict[str, str]
) -> dict[str, dict[tuple[str, str], LockedPackage]]:
    """Return each platform's packages by manager and name."""
    packages: dict[str, dict[tuple[str, str], LockedPackage]] = {platform: {} for platform in platforms}
    for index, entry in enumerate(_expect(document.get("package"), list, "package")):
        key = f"package[{index}]"
        platform, package = _parse_package(_expect(entry, dict, key), key, custom)
        if platform not in packages:
            raise _Malformed(f"{key} ({package.name}) is for {platform}, which metadata.platforms lacks")
        # A package in several categories has one entry for each category.
        earlier = packages[platform].get((package.manager, package.name))
        if earlier:
            if replace(earlier, categories=package.categories) != package:
                raise _Malformed(f"{package.name} is locked twice for {platform}")
            package = replace(package, categories=tuple(sorted({*earlier.categories, *package.categories})))
        packages[platform][package.manager, package.name] = package
    return packages


def _unless_null(value: object) -> object:
    """Return None for YAML's spellings of null, which our YAML reader leaves as strings."""
    return None if value in ("null", "~", "") else value


def _optional_hash(value: object, digits: int, key: str) -> str | None:
    return _expect_match(value, f"[0-9a-fA-F]{{{digits}}}", key).lower() if _unless_null(value) else None


def _parse_package(entry: dict[str, Any], key: str, custom: dict[str, str]) -> tuple[str, LockedPackage]:
    name = _expect_match(entry.get("name"), _NAME, f"{key}.name")
    key = f"{key} ({name})"
    manager = _expect_match(entry.get("manager"), "conda|pip", f"{key}.manager")
    platform = _expect(entry.get("platform"), str, f"{key}.platform")
    hashes = _expect(entry.get("hash") or {}, dict, f"{key}.hash")
    dependencies = _expect_string_map(entry.get("dependencies"), f"{key}.dependencies")
    details_key = package_key(platform, manager, name)
    details = _embedded_json(custom, details_key, dict)
    url = _expect_url(entry.get("url"), f"{key}.url")
    if manager == "pip":
        if file_name(url).endswith(".whl"):
            # Tag sets such as py2.py3 expand to every combination, so a long name could fill the memory.
            limits.WHEEL_NAME.check(len(file_name(url)))
        name = canonicalize_name(name)
        dependencies = {canonicalize_name(other): bound for other, bound in dependencies.items()}
    # conda-lock puts a commit where the hash of a package from git would be.
    sha256 = None if url.startswith("git+") else _optional_hash(hashes.get("sha256"), 64, f"{key}.hash.sha256")
    # Wheel tags and markers are derived from Python's version, so that version must have the usual form.
    is_python = (manager, name) == ("conda", "python")
    version = r"[0-9]{1,2}\.[0-9]{1,2}(\.[\w.+]+)?" if is_python else r"[\w.!+*-]{1,200}"
    return platform, LockedPackage(
        name=name,
        version=_expect_match(entry.get("version"), version, f"{key}.version"),
        manager=cast("Manager", manager),
        url=url,
        sha256=sha256,
        md5=_optional_hash(hashes.get("md5"), 32, f"{key}.hash.md5"),
        dependencies=dependencies,
        categories=(_expect(entry.get("category", "main"), str, f"{key}.category"),),
        **{name: read(details[name], f"{details_key}.{name}") for name, read in DETAILS.items() if name in details},
    )


def _parse_build_requirement(value: object, key: str) -> BuildRequirement:
    fields = _expect(value, dict, key)
    return BuildRequirement(
        _expect_match(fields.get("name"), _NAME, f"{key}.name"),
        _expect_match(fields.get("version"), r"[\w.!+-]+", f"{key}.version"),
        _expect_url(fields.get("url"), f"{key}.url"),
        _expect_match(fields.get("sha256"), "[0-9a-f]{64}", f"{key}.sha256"),
    )


def _parse_day(value: object, key: str) -> LockedDay:
    fields = _expect(value, dict, key)
    return LockedDay(
        _expect_match(fields.get("day"), r"[0-9-]{10}", f"{key}.day"),
        _expect_strings(fields.get("holds"), f"{key}.holds"),
        _expect(fields.get("entry", ""), str, f"{key}.entry"),
        _expect(fields.get("is_quiet", False), bool, f"{key}.is_quiet"),
    )


def _parse_rule_bounds(value: object, key: str) -> tuple[RuleBound, ...]:
    bounds = (_expect(bound, dict, key) for bound in _expect(value, list, key))
    return tuple(
        RuleBound(
            _expect(bound.get("rule"), str, f"{key}.rule"),
            _expect(bound.get("requirement"), str, f"{key}.requirement"),
            _expect(bound.get("optional", False), bool, f"{key}.optional"),
        )
        for bound in bounds
    )


# conda-lock's format has no place for these fields of a package. Each is listed with the function that reads it.
DETAILS: dict[str, Callable[[object, str], Any]] = {
    **dict.fromkeys(("provides", "recipe", "stands_for"), _expect_string_map),
    **dict.fromkeys(("constrains", "needs_extras", "stands_in_for", "requires"), _expect_strings),
    **dict.fromkeys(("requires_python", "declared"), lambda value, key: _expect(value, str, key) or None),
    "extras": lambda value, key: {
        extra: _expect_strings(added, key) for extra, added in _expect(value, dict, key).items()
    },
    "build_requires": lambda value, key: tuple(
        _parse_build_requirement(wheel, key) for wheel in _expect(value, list, key)
    ),
    **dict.fromkeys(("rule_bounds", "needs_conda"), _parse_rule_bounds),
    "editable": lambda value, key: _expect(value, bool, key),
}


def _parse_target(platform: str, packages: tuple[LockedPackage, ...], custom: dict[str, str]) -> LockedTarget:
    key = target_key(platform)
    if FORMAT_KEY not in custom:
        return LockedTarget(Target(platform, platform), packages)
    details = _embedded_json(custom, key, dict)
    settings = _expect(details.get("target"), dict, f"custom_metadata.{key}.target")
    floors = {
        name: _expect_match(settings[name], r"[0-9]{1,3}\.[0-9]{1,3}", f"{key}.target.{name}")
        for name in ("glibc", "macos", "cuda", "compute_capability")
        if name in settings
    }
    env = _expect_string_map(details.get("env"), f"{key}.env", free=True)
    for name in env:
        _expect_match(name, r"[A-Za-z_][A-Za-z0-9_]*", f"a variable's name in {key}.env")
    for name in env.keys() & _expect_strings(details.get("expand"), f"{key}.expand"):
        env[name] = Expanded(env[name])
    locked = LockedTarget(
        Target(
            _expect_match(settings.get("name"), _NAME, f"{key}.target.name"),
            platform,
            glibc=floors.get("glibc"),
            macos=floors.get("macos"),
            cuda=floors.get("cuda"),
            compute_capability=floors.get("compute_capability"),
            metal=_expect(settings.get("metal", False), bool, f"{key}.target.metal"),
            require_gpu=_expect(settings.get("require_gpu", True), bool, f"{key}.target.require_gpu"),
        ),
        packages,
        requested=_expect_strings(details.get("requested"), f"{key}.requested"),
        requested_conda=_expect_strings(details.get("requested_conda"), f"{key}.requested_conda"),
        env=env,
        inputs=_expect_string_map(details.get("inputs"), f"{key}.inputs"),
        rule_bounds=_parse_rule_bounds(details.get("rule_bounds", []), f"{key}.rule_bounds"),
    )
    texts: dict[str, Any] = {field: custom.get(text_key, "") for field, text_key in text_keys(platform).items()}
    days = tuple(_parse_day(day, days_key(platform)) for day in _embedded_json(custom, days_key(platform), list))
    locked = replace(locked, days=days, **texts)
    proof = _embedded_json(custom, proof_key(platform), dict)
    # A git merge can put one branch's proof beside the other branch's packages. That proof is then dropped.
    if proof and proof.get("packages") == locked.packages_digest:
        return replace(
            locked,
            proof=_expect_strings(proof.get("checks"), f"{proof_key(platform)}.checks"),
            proof_inputs=_expect(proof.get("inputs", ""), str, f"{proof_key(platform)}.inputs"),
        )
    return locked
