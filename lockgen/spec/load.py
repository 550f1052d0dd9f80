"""Reading a spec file."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from lockgen.errors import InputError
from lockgen.locations import absolute_url, is_url, local_path, portable
from lockgen.lock.layout import LOCK_SUFFIX
from lockgen.rules.load import load_rules
from lockgen.spec import entries
from lockgen.spec.checks import read_checks
from lockgen.spec.model import OLDEST_PYTHON, Spec, TargetSpec
from lockgen.spec.target_tables import read_target
from lockgen.targets import DEFAULT_PLATFORMS, Target
from lockgen.toml.document import Document, Value
from lockgen.toml.variables import read_variables

_KEYS = (
    *("name", "python", "channels", "indexes", "find-links", "exclude-newer", "prefer", "align"),
    *("targets", "constraints", "env", "verify", "rules", *entries.TABLES),
)
_HINTS = {
    "platforms": "name each platform in a table of its own, such as [targets.osx-arm64]",
    **dict.fromkeys(("cuda", "glibc", "macos", "metal"), "set it on a target, such as [targets.linux-64]"),
}


def load_spec(path: str | os.PathLike[str]) -> Spec:
    """Read a spec, or raise an InputError that lists everything wrong with it."""
    path = Path(path)
    if path.name.endswith(LOCK_SUFFIX):
        raise InputError(f"{path} is a lock, not a spec", hint="name the .toml file beside it")
    document = Document(path)
    root = document.root
    root.allow_only(_KEYS, _HINTS)
    if not root["python"].given:
        root["python"].report("this key is required", 'add python = "3.11" above the first [table]')
    channels = _locations(root["channels"], ("conda-forge",), names=r"\w[\w.-]*(/label/[\w.-]+)?")
    if root["channels"].raw == []:
        root["channels"].report("Python itself comes from a channel, so one is needed")
    rules, rules_off = load_rules(root["rules"])
    spec = Spec(
        path=path,
        name=root["name"].parsed(_environment_name) or path.stem,
        python=root["python"].parsed(_python_range) or SpecifierSet(),
        python_origin=root["python"].origin,
        targets=_targets(root, channels),
        channels=channels,
        indexes=_locations(root["indexes"], ("pypi",), names="pypi"),
        find_links=_locations(root["find-links"], (), names=""),
        exclude_newer=root["exclude-newer"].moment(),
        constraints=tuple(sorted(entries.constraints(root["constraints"]), key=str)),
        prefer="pypi" if root["prefer"].choice(("conda", "pypi")) == "pypi" else "conda",
        align=root["align"].flag(True),
        rules=rules,
        rules_off=rules_off,
    )
    document.raise_problems()
    return spec


def _targets(root: Value, channels: tuple[str, ...]) -> tuple[TargetSpec, ...]:
    python = entries.python_entries(root, per_target=False)
    conda = entries.conda_entries(root, channels, per_target=False)
    env = read_variables(root["env"])
    checks = read_checks(root["verify"])
    if isinstance(root["targets"].raw, list):
        root["targets"].report("expected a table for each target, found a list", _HINTS["platforms"])
        return ()
    tables = root["targets"].table()
    found = [(read_target(name, table), table) for name, table in tables.items()] or [
        (Target.default(platform), root["targets"][platform]) for platform in DEFAULT_PLATFORMS
    ]
    specs = []
    for target, table in found:
        own_python = entries.python_entries(table, per_target=True)
        own_conda = entries.conda_entries(table, channels, per_target=True)
        own_env = read_variables(table["env"])
        own_checks = read_checks(table["verify"])
        if target:
            specs.append(
                TargetSpec(
                    target,
                    tuple(sorted([*python, *own_python], key=lambda entry: entry.name)),
                    tuple(sorted([*conda, *own_conda], key=lambda entry: entry.name)),
                    dict(sorted({**env, **own_env}.items())),
                    tuple({**checks, **own_checks}.values()),
                )
            )
    return tuple(sorted(specs, key=lambda each: each.target.name))


def _environment_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", text):
        raise ValueError("a name may hold only letters, digits, '.', '_', '+' and '-'")
    return text


def _python_range(text: str) -> SpecifierSet:
    if minor := re.fullmatch(r"={0,2}\s*(\d+(?:\.\d+)?)(?:\.\*)?", text):
        text = f"=={minor[1]}.*"
    elif exact := re.fullmatch(r"=?\s*(\d+\.\d+\.\d+)", text):
        text = f"=={exact[1]}"
    try:
        allowed = SpecifierSet("" if text == "*" else text)
    except InvalidSpecifier:
        raise ValueError(f'"{text}" is neither a version such as "3.11" nor a range such as ">=3.10"') from None
    supported = (f"3.{minor}.{patch}" for minor in range(OLDEST_PYTHON[1], 40) for patch in range(40))
    if not any(allowed.contains(version) for version in supported):
        raise ValueError(f'"{text}" allows no Python from 3.8 on, which is the oldest that lockgen locks')
    return allowed


def _locations(value: Value, default: tuple[str, ...], *, names: str) -> tuple[str, ...]:
    if not value.given:
        return default
    folder = value.document.path.parent
    found = (item.parsed(lambda text: _location(text, folder, names)) for item in value.items())
    return tuple(dict.fromkeys(filter(None, found)))


def _location(text: str, folder: Path, names: str) -> str:
    """A name that matches `names`, a URL, or a path relative to the spec in its `./` form."""
    if not text or not text.isprintable():
        raise ValueError("expected a name, a URL or a folder")
    # A folder beside the spec wins over a name only if it is a channel, so a stray folder changes nothing.
    if re.fullmatch(names, text) and not (folder / text / "noarch").is_dir():
        return text
    if is_url(text) and not text.startswith("file:"):
        parts = urlsplit(text)
        if "@" in parts.netloc or parts.path.startswith("/t/"):
            raise ValueError("this URL holds a credential, which would be committed: move it to ~/.netrc")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(f'"{text}" is not an http or https URL')
        return text
    url = absolute_url(os.path.expanduser(text), folder)  # noqa: PTH111
    path = local_path(url)
    if path is None or not path.exists():
        raise ValueError(f'"{text}" does not exist (paths are relative to the spec)')
    return portable(url, folder)
