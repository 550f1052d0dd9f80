"""Writing a lock in conda-lock's format (CEP 37), the same bytes for the same lock."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lockgen.base.errors import InputError
from lockgen.base.files import write_atomically
from lockgen.base.locations import GitSource
from lockgen.lock import layout
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.lock.read import companions_of
from lockgen.lock.yaml_text import yaml_text

_PACKAGE_DETAILS = (
    *("provides", "constrains", "extras", "needs_extras", "requires_python"),
    *("build_requires", "rule_bounds", "stands_in_for"),
    *("editable", "declared", "recipe", "requires"),
)


def write_lock(lock: Lock, path: str | os.PathLike[str]) -> list[Path]:
    """Write the lock's files, each atomically, and return their paths."""
    return write_lock_with({}, lock, Path(path))


def write_lock_with(others: Mapping[Path, bytes], lock: Lock | None, path: Path) -> list[Path]:
    """The `others` are replaced first, and only once the lock's files are safely on disk too."""
    files = {file: text.encode() for file, text in render_lock(lock, path).items()} if lock else {}
    changed = {file: data for file, data in {**others, **files}.items() if not _holds(file, data)}
    former: list[Path] = []
    if path in changed and path.exists():
        with contextlib.suppress(InputError):
            former = companions_of(path)
    write_atomically(changed)
    for file in set(former) - files.keys():
        with contextlib.suppress(OSError):
            file.unlink()
    return sorted(files, key=lambda file: file != path)


def _holds(file: Path, data: bytes) -> bool:
    return file.is_file() and file.stat().st_size == len(data) and file.read_bytes() == data


def render_lock(lock: Lock, path: Path) -> dict[Path, str]:
    """The text of each file. The main one is last, so that it never names a file that is not there yet."""
    main, others = layout.split_targets(lock)
    files = {}
    for each in others:
        file = layout.companion_path(path, each.target.name)
        files[file] = _render(lock, file, [each], [])
    files[path] = _render(lock, path, main, [each.target.name for each in others])
    return files


def _render(lock: Lock, path: Path, targets: list[LockedTarget], companions: list[str]) -> str:
    custom = {"created_by": "lockgen", layout.FORMAT_KEY: str(layout.FORMAT), layout.NAME_KEY: lock.name}
    if companions:
        custom[layout.COMPANIONS_KEY] = _compact(companions)
    for each in targets:
        custom.update(_own_data(each))
    document = {
        "version": 1,
        "metadata": {
            "content_hash": {each.target.platform: _content_hash(each) for each in targets},
            "channels": [{"url": channel, "used_env_vars": []} for channel in lock.channels],
            "platforms": [each.target.platform for each in targets],
            "sources": [lock.source],
            "custom_metadata": custom,
        },
        "package": [
            _entry(package, each.target.platform, category)
            for each in targets
            for package in _in_order(each)
            for category in package.categories
        ],
    }
    return "".join(f"# {line}".rstrip() + "\n" for line in _header(lock, path, targets)) + yaml_text(document)


def _header(lock: Lock, path: Path, targets: list[LockedTarget]) -> list[str]:
    def word(text: str) -> str:
        return shlex.quote("".join(each if each.isprintable() else "?" for each in text))

    name, file = word(lock.name), word(path.name)
    lines = [
        f"Written by lockgen. To change it, edit the spec and run: lockgen solve {word(lock.source)}",
        "",
    ]
    if any(each.needs_lockgen for each in targets):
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
        f"mamba installs nothing on a platform other than {', '.join(each.target.platform for each in targets)}.",
    ]
    if any(each.env for each in targets):
        lines.append('Only lockgen sets the variables under "env" below.')
    return lines


def _in_order(locked: LockedTarget) -> list[LockedPackage]:
    return sorted(locked.packages, key=lambda package: (package.manager, package.name))


def _entry(package: LockedPackage, platform: str, category: str) -> dict[str, object]:
    # As conda-lock writes a git source: the commit stands in for the hash, which mamba insists on.
    commit = GitSource.parse(package.url).commit if package.kind == "git" else None
    return {
        "name": package.name,
        "version": package.version,
        "manager": package.manager,
        "platform": platform,
        "dependencies": dict(sorted(package.dependencies.items())),
        "url": package.url,
        "hash": _filled({"md5": package.md5, "sha256": commit or package.sha256}),
        **({"source": {"type": "url", "url": package.url}} if commit else {}),
        "category": category,
        "optional": category != "main",
    }


def _own_data(locked: LockedTarget) -> Iterator[tuple[str, str]]:
    """One line for the target and one for each package with more to say, which keeps diffs small."""
    platform = locked.target.platform
    yield layout.target_key(platform), _compact(_target_details(locked))
    for package in _in_order(locked):
        if details := _filled({key: getattr(package, key) for key in _PACKAGE_DETAILS}):
            yield layout.package_key(platform, package.manager, package.name), _compact(details)


def _target_details(locked: LockedTarget) -> dict[str, object]:
    return _filled(
        {
            "target": {key: value for key, value in asdict(locked.target).items() if value is not None},
            "requested": locked.requested,
            "requested_conda": locked.requested_conda,
            "env": dict(locked.env),
            "inputs": dict(locked.inputs),
            "rule_bounds": [asdict(bound) for bound in locked.rule_bounds],
        }
    )


def _content_hash(locked: LockedTarget) -> str:
    return hashlib.sha256(_compact(_target_details(locked)).encode()).hexdigest()


def _filled(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _compact(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=asdict)
