"""Reading any conda-lock v1 file, with lockgen's own data where it has that."""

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
from lockgen.lock.model import BuildRequirement, Lock, LockedPackage, LockedTarget, Manager, RuleBound
from lockgen.lock.plain_yaml import read_yaml
from lockgen.spec.model import LOCK_SUFFIX
from lockgen.spec.targets import PLATFORMS, Target

T = TypeVar("T")

# Format 2 differs only in that a variable may be expanded. A lock without one is written in format 1.
FORMAT = 2

# lockgen's own data lies under these keys of `metadata.custom_metadata`.
FORMAT_KEY = "lockgen.format"
NAME_KEY = "lockgen.name"
COMPANIONS_KEY = "lockgen.companions"

_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_MERGE_HINT = "run `lockgen solve` on its spec, which keeps both sides' versions where they fit"
_INVALID_HINT = "restore it from version control, or write it anew with `lockgen solve SPEC --upgrade`"


class NewerFormatError(InputError):
    """The lock is from a later lockgen, and must be neither guessed at nor overwritten."""


class _Malformed(Exception):
    pass


def target_key(platform: str) -> str:
    return f"lockgen.{platform}"


def proof_key(platform: str) -> str:
    return f"lockgen.{platform}.proof"


def rules_key(platform: str) -> str:
    return f"lockgen.{platform}.rules"


def package_key(platform: str, manager: str, name: str) -> str:
    return f"lockgen.{platform}.{manager}.{name}"


def companion_path(path: Path, target_name: str) -> Path:
    """The format has one target per platform, so a second target for a platform gets a file of its own."""
    return path.with_name(f"{path.name.removesuffix(LOCK_SUFFIX)}.{target_name}{LOCK_SUFFIX}")


def read_lock(path: str | os.PathLike[str]) -> Lock:
    """Read a lock, with the targets that lie in files beside it."""
    path = Path(path)
    lock, companions = _read_file(path)
    return lock.joined(_read_file(file)[0] for file in companions)


def companions_of(path: Path) -> list[Path]:
    return _read_file(path)[1]


def _read_file(path: Path) -> tuple[Lock, list[Path]]:
    return parse_lock(read_text(path, limits.LOCK), path)


def parse_lock(text: str, path: Path) -> tuple[Lock, list[Path]]:
    """One file's text as a lock, and the files that hold its other targets."""
    if (marker := f"\n{text}".find("\n<<<<<<< ")) >= 0:
        line = text.count("\n", 0, marker) + 1
        raise InputError(f"{path}:{line}: the lock has an unresolved merge conflict", hint=_MERGE_HINT)
    document = read_yaml(text, path, hint=_INVALID_HINT)
    try:
        return _lock(_expect(document, dict, "the file"), path)
    except limits.LimitError as error:
        raise limits.LimitError(error.cause, path) from error
    except _Malformed as error:
        raise InputError(f"{path}: not a valid lock: {error}", hint=_INVALID_HINT) from error


def _expect(value: object, kind: type[T], key: str, *, free: bool = False) -> T:
    """`free` is for text that is never parsed as a version or a requirement, and so has looser limits."""
    if not isinstance(value, kind):
        wanted = {dict: "a mapping", list: "a list", str: "a string", bool: "true or false"}[kind]
        raise _Malformed(f"{key} is missing" if value is None else f"{key} should be {wanted}")
    if isinstance(value, str):
        (limits.check_parentheses if free else limits.check_expression)(value)
    return value


def _matching(value: object, pattern: str, key: str) -> str:
    text = _expect(value, str, key)
    if not re.fullmatch(pattern, text):
        raise _Malformed(f'{key} cannot be "{text[:80]}"')
    return text


def _address(value: object, key: str) -> str:
    text = _matching(value, r"[^\x00-\x1f\x7f]+", key)
    if not is_parsable(text):
        raise _Malformed(f"{key} is not a valid URL")
    return text


def _strings(value: object, key: str) -> tuple[str, ...]:
    return tuple(_expect(item, str, f"an item of {key}") for item in _expect(value or [], list, key))


def _string_map(value: object, key: str, *, free: bool = False) -> dict[str, str]:
    items = _expect(value or {}, dict, key).items()
    return {name: _expect(item, str, f"{key}.{name}", free=free) for name, item in items}


def _embedded(custom: dict[str, str], key: str, kind: type[T]) -> T:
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


def _lock(document: dict[str, Any], path: Path) -> tuple[Lock, list[Path]]:
    _matching(document.get("version"), "1", "version")
    metadata = _expect(document.get("metadata"), dict, "metadata")
    custom = _string_map(_present(metadata.get("custom_metadata")), "metadata.custom_metadata", free=True)
    if int(_matching(custom.get(FORMAT_KEY, "0"), r"[0-9]{1,9}", FORMAT_KEY)) > FORMAT:
        raise NewerFormatError(
            f"{path} is in lockgen's format {custom[FORMAT_KEY]}; this lockgen reads up to {FORMAT}",
            hint="upgrade lockgen",
        )
    platforms = _strings(_expect(metadata.get("platforms"), list, "metadata.platforms"), "metadata.platforms")
    packages: dict[str, dict[tuple[str, str], LockedPackage]] = {platform: {} for platform in platforms}
    for at, entry in enumerate(_expect(document.get("package"), list, "package")):
        platform, package = _package(_expect(entry, dict, f"package[{at}]"), f"package[{at}]", custom)
        if platform not in packages:
            raise _Malformed(f"package[{at}] ({package.name}) is for {platform}, which metadata.platforms lacks")
        # A package in several categories has an entry for each.
        if earlier := packages[platform].get((package.manager, package.name)):
            if replace(earlier, categories=package.categories) != package:
                raise _Malformed(f"{package.name} is locked twice for {platform}")
            package = replace(package, categories=tuple(sorted({*earlier.categories, *package.categories})))
        packages[platform][package.manager, package.name] = package
    channels = (
        channel if isinstance(channel, str) else _expect(channel, dict, "a channel").get("url")
        for channel in _expect(metadata.get("channels") or [], list, "metadata.channels")
    )
    lock = Lock(
        name=custom.get(NAME_KEY) or path.name.removesuffix(LOCK_SUFFIX).removesuffix(".yml"),
        source=next(iter(_strings(metadata.get("sources"), "metadata.sources")), ""),
        channels=tuple(_address(channel, "a channel's url") for channel in channels),
        targets=tuple(
            _target(platform, tuple(found[key] for key in sorted(found)), custom)
            for platform, found in packages.items()
            if platform in PLATFORMS
        ),
        by_lockgen=FORMAT_KEY in custom,
        other_targets=tuple(
            LockedTarget(Target(platform, platform), tuple(found.values()))
            for platform, found in packages.items()
            if platform not in PLATFORMS
        ),
    )
    names = (_matching(name, _NAME, COMPANIONS_KEY) for name in _embedded(custom, COMPANIONS_KEY, list))
    return lock, [companion_path(path, name) for name in names]


def _present(value: object) -> object:
    return None if value in ("null", "~", "") else value


def _hash(value: object, digits: int, key: str) -> str | None:
    return _matching(value, f"[0-9a-fA-F]{{{digits}}}", key).lower() if _present(value) else None


def _package(entry: dict[str, Any], key: str, custom: dict[str, str]) -> tuple[str, LockedPackage]:
    name = _matching(entry.get("name"), _NAME, f"{key}.name")
    key = f"{key} ({name})"
    manager = _matching(entry.get("manager"), "conda|pip", f"{key}.manager")
    platform = _expect(entry.get("platform"), str, f"{key}.platform")
    hashes = _expect(entry.get("hash") or {}, dict, f"{key}.hash")
    dependencies = _string_map(entry.get("dependencies"), f"{key}.dependencies")
    details_key = package_key(platform, manager, name)
    details = _embedded(custom, details_key, dict)
    url = _address(entry.get("url"), f"{key}.url")
    if manager == "pip":
        if (wheel := file_name(url)).endswith(".whl"):
            limits.WHEEL_NAME.check(len(wheel))  # Compressed tags such as py2.py3 expand to their product.
        name = canonicalize_name(name)
        dependencies = {canonicalize_name(other): bound for other, bound in dependencies.items()}
    # conda-lock puts a commit where the hash of a package from git would be.
    sha256 = None if url.startswith("git+") else _hash(hashes.get("sha256"), 64, f"{key}.hash.sha256")
    # Wheel tags and markers are derived from Python's version.
    is_python = (manager, name) == ("conda", "python")
    version = r"[0-9]{1,2}\.[0-9]{1,2}(\.[\w.+]+)?" if is_python else r"[\w.!+*-]{1,200}"
    return platform, LockedPackage(
        name=name,
        version=_matching(entry.get("version"), version, f"{key}.version"),
        manager=cast("Manager", manager),
        url=url,
        sha256=sha256,
        md5=_hash(hashes.get("md5"), 32, f"{key}.hash.md5"),
        dependencies=dependencies,
        categories=(_expect(entry.get("category", "main"), str, f"{key}.category"),),
        **{name: read(details[name], f"{details_key}.{name}") for name, read in DETAILS.items() if name in details},
    )


def _build_requirement(value: object, key: str) -> BuildRequirement:
    fields = _expect(value, dict, key)
    return BuildRequirement(
        _matching(fields.get("name"), _NAME, f"{key}.name"),
        _matching(fields.get("version"), r"[\w.!+-]+", f"{key}.version"),
        _address(fields.get("url"), f"{key}.url"),
        _matching(fields.get("sha256"), "[0-9a-f]{64}", f"{key}.sha256"),
    )


def _rule_bounds(value: object, key: str) -> tuple[RuleBound, ...]:
    bounds = (_expect(bound, dict, key) for bound in _expect(value, list, key))
    return tuple(
        RuleBound(
            _expect(bound.get("rule"), str, f"{key}.rule"),
            _expect(bound.get("requirement"), str, f"{key}.requirement"),
            _expect(bound.get("optional", False), bool, f"{key}.optional"),
        )
        for bound in bounds
    )


# The fields of a package that conda-lock's format has no place for, each with its reader.
DETAILS: dict[str, Callable[[object, str], Any]] = {
    **dict.fromkeys(("provides", "recipe"), _string_map),
    **dict.fromkeys(("constrains", "needs_extras", "stands_in_for", "requires"), _strings),
    **dict.fromkeys(("requires_python", "declared"), lambda value, key: _expect(value, str, key) or None),
    "extras": lambda value, key: {extra: _strings(added, key) for extra, added in _expect(value, dict, key).items()},
    "build_requires": lambda value, key: tuple(_build_requirement(wheel, key) for wheel in _expect(value, list, key)),
    "rule_bounds": _rule_bounds,
    "editable": lambda value, key: _expect(value, bool, key),
}


def _target(platform: str, packages: tuple[LockedPackage, ...], custom: dict[str, str]) -> LockedTarget:
    key = target_key(platform)
    if FORMAT_KEY not in custom:
        return LockedTarget(Target(platform, platform), packages)
    details = _embedded(custom, key, dict)
    settings = _expect(details.get("target"), dict, f"custom_metadata.{key}.target")
    floors = {
        name: _matching(settings[name], r"[0-9]{1,3}\.[0-9]{1,3}", f"{key}.target.{name}")
        for name in ("glibc", "macos", "cuda", "compute_capability")
        if name in settings
    }
    env = _string_map(details.get("env"), f"{key}.env", free=True)
    for name in env:
        _matching(name, r"[A-Za-z_][A-Za-z0-9_]*", f"a variable's name in {key}.env")
    for name in env.keys() & _strings(details.get("expand"), f"{key}.expand"):
        env[name] = Expanded(env[name])
    locked = LockedTarget(
        Target(
            _matching(settings.get("name"), _NAME, f"{key}.target.name"),
            platform,
            glibc=floors.get("glibc"),
            macos=floors.get("macos"),
            cuda=floors.get("cuda"),
            compute_capability=floors.get("compute_capability"),
            metal=_expect(settings.get("metal", False), bool, f"{key}.target.metal"),
            require_gpu=_expect(settings.get("require_gpu", True), bool, f"{key}.target.require_gpu"),
        ),
        packages,
        requested=_strings(details.get("requested"), f"{key}.requested"),
        requested_conda=_strings(details.get("requested_conda"), f"{key}.requested_conda"),
        env=env,
        inputs=_string_map(details.get("inputs"), f"{key}.inputs"),
        rule_bounds=_rule_bounds(details.get("rule_bounds", []), f"{key}.rule_bounds"),
        shipped_rules=custom.get(rules_key(platform), ""),
    )
    proof = _embedded(custom, proof_key(platform), dict)
    # A merge can put one side's record beside the other side's packages.
    if proof and proof.get("packages") == locked.packages_digest:
        return replace(locked, proof=_strings(proof.get("checks"), f"{proof_key(platform)}.checks"))
    return locked
