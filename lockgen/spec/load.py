"""Reading a spec file."""

from __future__ import annotations

import os
import re
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from lockgen.errors import InputError
from lockgen.lock.layout import LOCK_SUFFIX
from lockgen.rules.load import load_rules
from lockgen.spec import entries
from lockgen.spec.checks import read_checks
from lockgen.spec.model import OLDEST_PYTHON, PythonEntry, Spec, TargetSpec
from lockgen.spec.places import read_indexes, read_locations
from lockgen.spec.recipes import read_recipe_settings
from lockgen.spec.target_tables import read_target
from lockgen.targets import DEFAULT_PLATFORMS, Target
from lockgen.toml.document import Document, Origin, Value
from lockgen.toml.variables import read_variables

_KEYS = (
    *("name", "python", "channels", "indexes", "find-links", "exclude-newer", "prefer", "align"),
    *("groups", "overrides", "exclude", "allow-build", "recipes"),
    *("targets", "constraints", "env", "verify", "rules", *entries.TABLES),
)
_HINTS = {
    "platforms": "name each platform in a table of its own, such as [targets.osx-arm64]",
    **dict.fromkeys(("cuda", "glibc", "macos", "metal"), "set it on a target, such as [targets.linux-64]"),
}


def load_spec(path: str | os.PathLike[str], *, text: str | None = None) -> Spec:
    """Read a spec, or raise an InputError that lists everything wrong with it.

    With `text`, that is read as though it were the file at `path`.
    """
    path = Path(path)
    if path.name.endswith(LOCK_SUFFIX):
        raise InputError(f"{path} is a lock, not a spec", hint="name the .toml file beside it")
    document = Document(path, text)
    root = document.root
    root.allow_only(_KEYS, _HINTS)
    if not root["python"].given:
        root["python"].report("this key is required", 'add python = "3.11" above the first [table]')
    channels = read_locations(root["channels"], ("conda-forge",), names=r"\w[\w.-]*(/label/[\w.-]+)?")
    if root["channels"].raw == []:
        root["channels"].report("Python itself comes from a channel, so one is needed")
    indexes = read_indexes(root["indexes"])
    rules, rules_off = load_rules(root["rules"])
    spec = Spec(
        path=path,
        name=root["name"].parsed(_environment_name) or path.stem,
        python=root["python"].parsed(_python_range) or SpecifierSet(),
        python_origin=root["python"].origin,
        targets=_targets(root, entries.Known(channels, indexes)),
        channels=channels,
        indexes=indexes,
        find_links=read_locations(root["find-links"], (), names=""),
        exclude_newer=root["exclude-newer"].moment(),
        constraints=entries.bounds(root["constraints"]),
        overrides=entries.bounds(root["overrides"]),
        exclude=entries.names(root["exclude"]),
        allow_build=entries.names(root["allow-build"]),
        recipes=read_recipe_settings(root["recipes"]),
        prefer="pypi" if root["prefer"].choice(("conda", "pypi")) == "pypi" else "conda",
        align=root["align"].flag(True),
        rules=rules,
        rules_off=rules_off,
    )
    _report_contradictions(root, spec)
    document.raise_problems()
    return spec


def _targets(root: Value, known: entries.Known) -> tuple[TargetSpec, ...]:
    python, conda = entries.read_scope(root, known, per_target=False)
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
        own_python, own_conda = entries.read_scope(table, known, per_target=True)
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


def _report_contradictions(root: Value, spec: Spec) -> None:
    reported: set[Origin] = set()
    for wanted in spec.targets:
        first: dict[tuple[str, str], PythonEntry] = {}
        for entry in wanted.python_entries:
            if entry.name in spec.exclude and entry.origin not in reported:
                reported.add(entry.origin)
                root["exclude"].report(f"{entry.name} is excluded here, but line {entry.origin.line} asks for it")
            for key in ("direct", "index"):
                other = first.setdefault((entry.name, key), entry) if getattr(entry, key) else entry
                differs = getattr(other, key) != getattr(entry, key) and not (entry.marker or other.marker)
                if differs and entry.origin not in reported:
                    reported.add(entry.origin)
                    root.document.report_at(entry.origin, f"line {other.origin.line} takes {entry.name} from elsewhere")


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
