"""Writes a lock in conda-lock's format (CEP 37). The same lock always gives the same bytes."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lockgen.base import limits
from lockgen.base.errors import InputError
from lockgen.base.files import read_text, write_atomically
from lockgen.base.locations import GitSource
from lockgen.base.variables import expanded_names
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.lock.plain_yaml import yaml_text
from lockgen.lock.read import (
    COMPANIONS_KEY,
    DETAILS,
    ENVIRONMENT_KEY,
    FORMAT,
    FORMAT_KEY,
    NAME_KEY,
    companion_path,
    companions_of,
    days_key,
    package_key,
    parse_lock,
    proof_key,
    read_lock,
    target_key,
    text_keys,
)
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT, LOCK_SUFFIX
from lockgen.spec.model import Spec
from lockgen.spec.rules.load import learnt_path


def write_lock(lock: Lock, path: str | os.PathLike[str]) -> list[Path]:
    """Write the lock's files, each atomically, and return their paths."""
    return write_lock_with({}, lock, Path(path))


def stored_contents(spec: Spec) -> dict[Path, bytes | None]:
    """Return what each file that a solve of this spec reads or writes holds now. None stands for a missing file."""
    companions = (companion_path(spec.lock_path, wanted.target.name) for wanted in spec.targets)
    return {file: _content_of(file) for file in (spec.lock_path, *companions, *spec.files)}


def write_lock_with(
    others: Mapping[Path, bytes], lock: Lock | None, path: Path, stored: Mapping[Path, bytes | None] | None = None
) -> list[Path]:
    """Write the lock together with `others`, such as an edited spec, and return the lock's paths, main file first.

    No file is replaced until all are on disk. Companion files that the lock no longer needs are deleted.
    `stored` has the `stored_contents` from before the solve. If those have changed since, nothing is written.
    """
    files: dict[Path, bytes] = {}
    if lock:
        files = {file: text.encode() for file, text in render_lock(lock, path).items()}
        if lock.learnt_rules:
            files[learnt_path(path.with_name(lock.source))] = lock.learnt_rules.encode()
        _refuse_name_clashes(lock, path, files)
    wanted = {**others, **files}
    for file, before in (stored or {}).items():
        if _content_of(file) not in (before, wanted.get(file, before)):
            raise InputError(f"{file} changed during the solve, so nothing was written", hint="run the command again")
    changed = {file: data for file, data in wanted.items() if _content_of(file) != data}
    old_companions: list[Path] = []
    if path in changed and path.exists():
        with contextlib.suppress(InputError):
            old_companions = companions_of(path)
    write_atomically(changed)
    for file in set(old_companions) - files.keys():
        with contextlib.suppress(OSError):
            if not _is_main_lock(file):
                file.unlink()
    return sorted(files, key=lambda file: file != path)


def remove_locks_of_former_environments(spec: Spec) -> list[Path]:
    """Delete the files that lockgen wrote for environments which the spec no longer has, and return their paths."""
    removed = []
    for file in sorted(spec.folder.glob(f"{glob.escape(spec.path.stem)}@*{LOCK_SUFFIX}")):
        name = file.name.removeprefix(f"{spec.path.stem}@").partition(".")[0]
        with contextlib.suppress(InputError):
            lock = None if name in spec.environments else parse_lock(read_text(file, limits.LOCK), file)[0]
            if lock and (lock.source, lock.environment) == (spec.path.name, name):
                file.unlink()
                removed.append(file)
    return removed


def _spec_named_like(lock_file: Path) -> Path:
    return lock_file.with_name(f"{lock_file.name.removesuffix(LOCK_SUFFIX)}.toml")


def _is_main_lock(file: Path) -> bool:
    """Return whether the file is the main lock of a spec with the same name, and so not another lock's companion."""
    spec = _spec_named_like(file)
    with contextlib.suppress(InputError):
        return spec.exists() and file.exists() and read_lock(file).source == spec.name
    return False


def _refuse_name_clashes(lock: Lock, path: Path, files: Iterable[Path]) -> None:
    """Refuse to overwrite a file of another spec.

    The companion file of env.toml's target `gpu` has the same name as the main lock of env.gpu.toml.
    """
    is_of_an_environment = lock.environment != DEFAULT_ENVIRONMENT
    clashes = [
        (file, _spec_named_like(file))
        for file in files
        if (file != path or is_of_an_environment) and _is_main_lock(file)
    ]
    parts = path.name.removesuffix(LOCK_SUFFIX).split(".")
    for length in range(1, len(parts)):
        other = path.with_name(".".join(parts[:length]) + LOCK_SUFFIX)
        with contextlib.suppress(InputError):
            if path.exists() and other.exists() and path in companions_of(other) and not _is_main_lock(path):
                clashes.append((path, _spec_named_like(other)))
    if clashes:
        file, owner = clashes[0]
        raise InputError(
            f"{file} belongs to {owner}, and {lock.source} needs that name too",
            hint="rename the target or the environment, or one of the specs",
        )


def _content_of(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def render_lock(lock: Lock, path: Path) -> dict[Path, str]:
    """Return the text of each of the lock's files. The main file is last, so its companions are written first."""
    main, others = _split_targets(lock)
    files = {}
    for locked in others:
        file = companion_path(path, locked.target.name)
        files[file] = _render_file(lock, file, [locked], [])
    files[path] = _render_file(lock, path, main, [locked.target.name for locked in others])
    return files


def _render_file(lock: Lock, path: Path, targets: list[LockedTarget], companions: list[str]) -> str:
    custom = {"created_by": "lockgen", FORMAT_KEY: str(FORMAT), NAME_KEY: lock.name}
    if lock.environment != DEFAULT_ENVIRONMENT:
        custom[ENVIRONMENT_KEY] = lock.environment
    if companions:
        custom[COMPANIONS_KEY] = _compact_json(companions)
    for locked in targets:
        custom.update(_custom_metadata(locked))
    entries: list[dict[str, object]] = []
    for locked in targets:
        for package in _sorted_packages(locked):
            entries += [_package_entry(package, locked.target.platform, category) for category in package.categories]
    document = {
        "version": 1,
        "metadata": {
            "content_hash": {locked.target.platform: _content_hash(locked) for locked in targets},
            "channels": [{"url": channel, "used_env_vars": []} for channel in lock.channels],
            "platforms": [locked.target.platform for locked in targets],
            "sources": [lock.source],
            "custom_metadata": custom,
        },
        "package": entries,
    }
    return "".join(f"# {line}".rstrip() + "\n" for line in _header(lock, path, targets)) + yaml_text(document)


def _header(lock: Lock, path: Path, targets: list[LockedTarget]) -> list[str]:
    """Return the lines of the opening comment, which says how to install the lock."""

    def word(text: str) -> str:
        return shlex.quote("".join(char if char.isprintable() else "?" for char in text))

    name, file = word(lock.name), word(path.name)
    lines = [
        f"Written by lockgen. To change it, edit the spec and run: lockgen solve {word(lock.source)}",
        "",
    ]
    if any(locked.needs_lockgen for locked in targets):
        return [
            *lines,
            "This lock needs lockgen: mamba and conda-lock can neither build a recipe nor follow a relative path.",
            f"    lockgen install {file}",
        ]
    lines += [
        "Create the environment with any of:",
        f"    lockgen install {file}",
        f"    mamba create -n {name} -f {file}",
        f"    micromamba create -n {name} -f {file}",
        f"    conda-lock install -n {name} {file}",
        "Do not use `conda env create`: it can skip the wheels and still report success.",
        f"mamba installs nothing on a platform other than {', '.join(locked.target.platform for locked in targets)}.",
    ]
    if any(locked.env for locked in targets):
        lines.append('Only lockgen sets the variables under "env" below.')
    return lines


def _sorted_packages(locked: LockedTarget) -> list[LockedPackage]:
    return sorted(locked.packages, key=lambda package: (package.manager, package.name))


def _package_entry(package: LockedPackage, platform: str, category: str) -> dict[str, object]:
    # mamba requires a hash. For a git source, conda-lock writes the commit in its place, and so do we.
    commit = GitSource.parse(package.url).commit if package.kind == "git" else None
    return {
        "name": package.name,
        "version": package.version,
        "manager": package.manager,
        "platform": platform,
        "dependencies": dict(sorted(package.dependencies.items())),
        "url": package.url,
        "hash": _without_empty({"md5": package.md5, "sha256": commit or package.sha256}),
        **({"source": {"type": "url", "url": package.url}} if commit else {}),
        "category": category,
        "optional": category != "main",
    }


def _custom_metadata(locked: LockedTarget) -> Iterator[tuple[str, str]]:
    """Yield the keys and values of a target's extra data. Each package gets its own line, to keep diffs small."""
    platform = locked.target.platform
    yield target_key(platform), _compact_json(_target_details(locked))
    for field, key in text_keys(platform).items():
        if getattr(locked, field):
            yield key, getattr(locked, field)
    if locked.days:
        yield days_key(platform), _compact_json([_without_empty(asdict(day)) for day in locked.days])
    if locked.proof:
        proof = {"checks": locked.proof, "packages": locked.packages_digest, "inputs": locked.proof_inputs}
        yield proof_key(platform), _compact_json(_without_empty(proof))
    for package in _sorted_packages(locked):
        if details := _without_empty({key: getattr(package, key) for key in DETAILS}):
            yield package_key(platform, package.manager, package.name), _compact_json(details)


def _target_details(locked: LockedTarget) -> dict[str, object]:
    return _without_empty(
        {
            "target": {key: value for key, value in asdict(locked.target).items() if value is not None},
            "requested": locked.requested,
            "requested_conda": locked.requested_conda,
            "env": dict(locked.env),
            "expand": expanded_names(locked.env),
            "inputs": dict(locked.inputs),
            "rule_bounds": [asdict(bound) for bound in locked.rule_bounds],
        }
    )


def _content_hash(locked: LockedTarget) -> str:
    return hashlib.sha256(_compact_json(_target_details(locked)).encode()).hexdigest()


def _without_empty(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _compact_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=asdict)


def _split_targets(lock: Lock) -> tuple[list[LockedTarget], list[LockedTarget]]:
    """Return the targets of the main file, which holds one for each platform, and those that need companion files."""

    def named_after_platform_first(locked: LockedTarget) -> tuple[bool, str]:
        return locked.target.name != locked.target.platform, locked.target.name

    main: dict[str, LockedTarget] = {}
    others = []
    for locked in sorted(lock.targets, key=named_after_platform_first):
        if locked.target.platform in main:
            others.append(locked)
        else:
            main[locked.target.platform] = locked
    return [main[platform] for platform in sorted(main)], others
