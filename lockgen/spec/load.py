"""This module reads a spec file and the specs that it extends, and reports all their mistakes at once."""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from lockgen.base.errors import InputError
from lockgen.base.locations import absolute_url, is_url, portable_location
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Document, Origin, Value, read_variables
from lockgen.base.wording import command_line
from lockgen.spec import entries
from lockgen.spec.addresses import (
    CHANNEL_NAME,
    read_existing_path,
    read_indexes,
    read_locations,
    read_recipe_settings,
)
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT, LOCK_SUFFIX, PYPROJECT, is_spec
from lockgen.spec.layers import HINTS, Layers, spec_table
from lockgen.spec.local_sources import with_implied_entries
from lockgen.spec.model import OLDEST_PYTHON, Check, PythonEntry, Spec, TargetSpec
from lockgen.spec.rules.load import is_shared_with, learnt_path, load_rules
from lockgen.spec.schema import CHECK_KEYS, ENVIRONMENT_NAME, PREFERENCES, RESOLUTIONS
from lockgen.spec.target_tables import read_target
from lockgen.spec.targets import DEFAULT_PLATFORMS, Target
from lockgen.spec.tasks import read_tasks

_OTHER_TOOLS_FILE = re.compile(r"(pyproject|pixi)\.toml|.*\.(ya?ml|txt|in)", re.IGNORECASE)
# Months and years are left out, because their lengths vary.
_AGE = re.compile(r"([0-9]{1,4})\s*(h|hours?|d|days?|w|weeks?)", re.IGNORECASE)
_HOURS_IN_UNIT = {"h": 1, "d": 24, "w": 7 * 24}


def load_spec(path: str | os.PathLike[str], *, text: str | None = None, environment: str = DEFAULT_ENVIRONMENT) -> Spec:
    """Read one environment of a spec, or raise an InputError that lists everything wrong with it.

    If `text` is given, it is read as though it were the file at `path`.
    """
    return read_spec(open_spec(Path(path), text), environment)


def load_environments(path: Path, names: Collection[str] = (), *, text: str | None = None) -> list[Spec]:
    """Read these environments of a spec, or else all of them with the default one first."""
    layers = Layers(open_spec(path, text))
    specs = [_read_environment(layers, name) for name in dict.fromkeys(names or layers.environments)]
    layers.document.raise_problems()
    return specs


def open_spec(path: Path, text: str | None = None) -> Document:
    """Parse the file of a spec, or `text` in its place."""
    if path.name.endswith(LOCK_SUFFIX):
        raise InputError(f"{path} is a lock, not a spec", hint="name the .toml file beside it")
    if text is None and _OTHER_TOOLS_FILE.fullmatch(path.name) and path.is_file() and not is_spec(path):
        if path.name == PYPROJECT:
            hint = f"`{command_line('init', path)}` adds that, and `{command_line('import', path)}` makes a spec apart"
            raise InputError(f"{path} has no [tool.lockgen], so it is not a spec", hint=hint)
        hint = f"run `{command_line('import', path)}`, which makes a spec of it"
        raise InputError(f"{path} is another tool's file, not a spec", hint=hint)
    return Document(path, text)


def read_spec(document: Document, environment: str = DEFAULT_ENVIRONMENT) -> Spec:
    """Return the spec in a document, or raise an InputError that lists everything wrong with it."""
    spec = _read_environment(Layers(document), environment)
    document.raise_problems()
    return spec


def _read_environment(layers: Layers, environment: str) -> Spec:
    document, root = layers.document, layers.root(environment)
    path = document.path
    # A base that could not be read has been reported, and may well hold the missing key.
    if not root["python"].given and not layers.has_unread_base:
        where = "to [tool.lockgen]" if path.name == PYPROJECT else "above the first [table]"
        spec_table(document)["python"].report("this key is required", f'add python = "3.11" {where}')
    channels = read_locations(root["channels"], ("conda-forge",), names=CHANNEL_NAME)
    if root["channels"].raw == []:
        root["channels"].report("Python itself comes from a channel, so one is needed")
    indexes = read_indexes(root["indexes"])
    rules, rules_off = load_rules(root["rules"])
    prefer = root["prefer"].choice(PREFERENCES)
    exclude_newer, minimum_age = _read_exclude_newer(root["exclude-newer"])
    resolution = root["resolution"].choice(RESOLUTIONS) or "dated"
    spec = Spec(
        path=path,
        name=_read_name(layers, environment),
        python=root["python"].parsed(_parse_python_range) or SpecifierSet(),
        python_origin=root["python"].origin,
        targets=_narrowed(_read_targets(root, layers, entries.Repositories(channels, indexes)), layers, environment),
        channels=channels,
        channel_files=read_locations(root["channel-files"]),
        indexes=indexes,
        find_links=read_locations(root["find-links"]),
        exclude_newer=exclude_newer,
        minimum_age=minimum_age,
        as_of=_read_as_of(root["as-of"]),
        resolution=resolution,
        constraints=entries.read_bounds(root["constraints"]),
        overrides=_read_overrides(root["overrides"]),
        exclude=entries.read_names(root["exclude"]),
        allow_build=entries.read_names(root["allow-build"]),
        recipes=read_recipe_settings(root["recipes"]),
        prefer="conda" if prefer == "conda-first" else prefer or "unmixed",
        conda_first=prefer == "conda-first",
        align=root["align"].flag(True),
        rules=tuple(rule for rule in rules if not rule.learnt or is_shared_with(rule, environment, resolution)),
        rules_off=rules_off,
        names_targets=bool(root["targets"].raw or root["targets"].below),
        environment=environment,
        environments=layers.environments,
        pyproject=document.text if path.name == PYPROJECT else None,
        tasks=read_tasks(root["tasks"]),
        files=tuple(dict.fromkeys([path, learnt_path(path), *document.included])),
    )
    _report_contradictions(root, spec)
    return spec


def _read_name(layers: Layers, environment: str) -> str:
    """Return the name of the prefix. It is never a base's, since two specs would then share their packages."""
    path = layers.document.path
    usual = (layers.projects[-1].name if path.name == PYPROJECT else "") or path.stem
    name = spec_table(layers.document)["name"].parsed(_parse_environment_name) or usual
    own = layers.own_table(environment)["name"]
    given = own.parsed(_parse_environment_name) if own.document is layers.document else None
    return given or (name if environment == DEFAULT_ENVIRONMENT else f"{name}-{environment}")


def _narrowed(targets: tuple[TargetSpec, ...], layers: Layers, environment: str) -> tuple[TargetSpec, ...]:
    """Leave out the targets and the groups that an environment does not keep."""
    if not layers.own_table(environment).given:
        return targets
    names = layers.kept(environment, "targets", [wanted.target.name for wanted in targets])
    known = {MAIN_GROUP, *layers.root(environment)["groups"].table()}
    known.update(entry.group for wanted in targets for entry in wanted.entries)
    groups = {MAIN_GROUP, *layers.kept(environment, "groups", known.union(*(each.groups for each in layers.projects)))}
    return tuple(
        replace(
            wanted,
            python_entries=tuple(entry for entry in wanted.python_entries if entry.group in groups),
            conda_entries=tuple(entry for entry in wanted.conda_entries if entry.group in groups),
        )
        for wanted in targets
        if wanted.target.name in names
    )


def _read_targets(root: Value, layers: Layers, repositories: entries.Repositories) -> tuple[TargetSpec, ...]:
    """Read each target, and join the top level's entries, variables and checks with the target's own."""
    python, conda = entries.read_entries(root, repositories, per_target=False)
    env = read_variables(root["env"])
    checks = _read_checks(root["verify"])
    if isinstance(root["targets"].raw, list):
        root["targets"].report("expected a table for each target, found a list", HINTS["platforms"])
        return ()
    targets = [(read_target(name, table), table) for name, table in root["targets"].table().items()]
    if not targets:
        targets = [(Target.default(platform), root["targets"][platform]) for platform in DEFAULT_PLATFORMS]
    target_specs = []
    for target, table in targets:
        own_python, own_conda = entries.read_entries(table, repositories, per_target=True)
        own_env = read_variables(table["env"])
        own_checks = _read_checks(table["verify"])
        if target:
            written = [*python, *own_python]
            declared = [entry for project in layers.projects for entry in project.entries(written)]
            implied = with_implied_entries([*written, *declared], root.document.top)
            target_specs.append(
                TargetSpec(
                    target,
                    tuple(sorted(implied, key=lambda entry: entry.name)),
                    tuple(sorted([*conda, *own_conda], key=lambda entry: entry.name)),
                    dict(sorted({**env, **own_env}.items())),
                    tuple({**checks, **own_checks}.values()),
                )
            )
    return tuple(sorted(target_specs, key=lambda target_spec: target_spec.target.name))


def _read_checks(table: Value) -> dict[str, Check]:
    checks = {}
    for name, merged in table.table().items():
        # A check replaces a base's check of the same name whole, and is not merged with it key by key.
        value = merged.layers[-1]
        value.allow_only(CHECK_KEYS)
        code = value["python"].text(free=True)
        words = [item.text(free=True) for item in value["command"].items()]
        command = tuple(word for word in words if word is not None)
        kinds_given = [code is not None, bool(command), value["imports"].given]
        if isinstance(value.raw, dict) and sum(kinds_given) != 1:
            value.report(
                "a check has either python or command or imports",
                'write { python = "import x" }, { command = ["x"] } or { imports = "." }',
            )
        if code is not None:
            command = ("python", "-c", code)
        shared = (item.parsed(partial(_parse_shared, item.document)) for item in value["shared"].items())
        imports = None if value.document.top.may_lack_code else read_existing_path(value["imports"], "folder")
        checks[name] = Check(name, command, value.origin, imports, tuple(filter(None, shared)))
    return checks


def _parse_shared(document: Document, text: str) -> str:
    """Return a shared path relative to the spec. It need not exist, since a machine may lack the data set."""
    if not text.strip("./") or not text.isprintable() or is_url(text):
        raise ValueError("expected a file or a folder of the project, relative to the spec")
    return portable_location(absolute_url(text, document.path.parent), document.top.path.parent)


def _read_overrides(table: Value) -> tuple[PythonEntry, ...]:
    """Read `[overrides]`. A spec's override of a package replaces the one in its base."""
    by_name = {}
    for layer in table.layers:
        for entry in entries.read_bounds(layer):
            by_name[entry.name] = entry
    return tuple(by_name.values())


def _read_exclude_newer(value: Value) -> tuple[datetime.datetime | None, datetime.timedelta | None]:
    """Return the time from which files are ignored, and the age if the spec gives that time as an age."""
    text = value.raw.strip() if isinstance(value.raw, str) else ""
    match = _AGE.fullmatch(text)
    if match:
        age = datetime.timedelta(hours=int(match[1]) * _HOURS_IN_UNIT[match[2][0].lower()])
        return datetime.datetime.now(datetime.UTC).replace(microsecond=0) - age, age
    if re.fullmatch(r"P?-?[\d.]{1,5}(\s*[A-Za-z].*)?", text or str(value.raw)):
        value.report(
            f'"{value.raw}" is not a date, nor an age in whole hours, days or weeks',
            'write an age such as "7 days", or a date such as 2026-12-01',
        )
        return None, None
    return value.moment(), None


def _read_as_of(value: Value) -> datetime.datetime | None:
    """Return the end of the day that `as-of` names, in UTC."""
    if not value.given:
        return None
    try:
        day = datetime.date.fromisoformat(str(value.raw).strip())
        return datetime.datetime.combine(day + datetime.timedelta(days=1), datetime.time(), datetime.UTC)
    except (ValueError, OverflowError):
        value.report(f'"{value.raw}" is not a day', "write it as 2023-10-11, with no time")
        return None


def _report_contradictions(root: Value, spec: Spec) -> None:
    """Report each entry that the spec also excludes, or that another entry takes from a different place."""
    reported: set[Origin] = set()
    for wanted in spec.targets:
        first_entries: dict[tuple[str, str], PythonEntry] = {}
        for entry in wanted.python_entries:
            if entry.name in spec.exclude and entry.origin not in reported:
                reported.add(entry.origin)
                place = _describe_place(entry.origin, root["exclude"].origin)
                root["exclude"].report(f"{entry.name} is excluded here, but {place} asks for it")
            for key in ("direct", "index"):
                if not getattr(entry, key):
                    continue
                first = first_entries.setdefault((entry.name, key), entry)
                # With a marker, the two entries may never apply together.
                clashes = getattr(first, key) != getattr(entry, key) and not (entry.marker or first.marker)
                if clashes and entry.origin not in reported:
                    reported.add(entry.origin)
                    place = _describe_place(first.origin, entry.origin)
                    root.document.report_at(entry.origin, f"{place} takes {entry.name} from elsewhere")


def _describe_place(origin: Origin, seen_from: Origin) -> str:
    return f"line {origin.line}" if origin.file == seen_from.file else str(origin)


def _parse_environment_name(text: str) -> str:
    if not re.fullmatch(ENVIRONMENT_NAME, text):
        raise ValueError("a name may hold only letters, digits, '.', '_', '+' and '-'")
    return text


def _parse_python_range(text: str) -> SpecifierSet:
    minor = re.fullmatch(r"={0,2}\s*(\d+(?:\.\d+)?)(?:\.\*)?", text)
    exact = re.fullmatch(r"=?\s*(\d+\.\d+\.\d+)", text)
    if minor:
        text = f"=={minor[1]}.*"
    elif exact:
        text = f"=={exact[1]}"
    try:
        allowed = SpecifierSet("" if text == "*" else text)
    except InvalidSpecifier:
        raise ValueError(f'"{text}" is neither a version such as "3.11" nor a range such as ">=3.10"') from None
    supported = product(range(OLDEST_PYTHON[1], 40), range(40))
    if not any(allowed.contains(f"3.{number}.{patch}") for number, patch in supported):
        raise ValueError(f'"{text}" allows no Python from 3.8 on, which is the oldest that lockgen locks')
    return allowed
