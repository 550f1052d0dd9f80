"""Reading a spec file."""

from __future__ import annotations

import datetime
import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from lockgen.base.errors import InputError
from lockgen.base.toml import Document, Origin, Value, read_variables
from lockgen.base.wording import command_line, listed, suggestion
from lockgen.spec import entries
from lockgen.spec.addresses import read_existing_path, read_indexes, read_locations, read_recipe_settings
from lockgen.spec.discovery import is_spec
from lockgen.spec.entries import TABLES
from lockgen.spec.model import LOCK_SUFFIX, OLDEST_PYTHON, Check, PythonEntry, Spec, TargetSpec
from lockgen.spec.rules.load import learnt_path, load_rules
from lockgen.spec.targets import DEFAULT_PLATFORMS, PLATFORMS, Target, numbers, platforms_meant_by

_KEYS = (
    *("extends", "name", "python", "channels", "indexes", "find-links", "exclude-newer", "as-of", "prefer", "align"),
    *("groups", "overrides", "exclude", "allow-build", "recipes"),
    *("targets", "constraints", "env", "verify", "rules", *TABLES),
)
_MOST_BASES = 100
_FOREIGN = re.compile(r"(pyproject|pixi)\.toml|.*\.(ya?ml|txt|in)", re.IGNORECASE)
_HINTS = {
    "platforms": "name each platform in a table of its own, such as [targets.osx-arm64]",
    **dict.fromkeys(
        ("cuda", "compute-capability", "glibc", "macos", "metal"), "set it on a target, such as [targets.linux-64]"
    ),
}


def load_spec(path: str | os.PathLike[str], *, text: str | None = None) -> Spec:
    """Read a spec, or raise an InputError that lists everything wrong with it.

    With `text`, that is read as though it were the file at `path`.
    """
    path = Path(path)
    if path.name.endswith(LOCK_SUFFIX):
        raise InputError(f"{path} is a lock, not a spec", hint="name the .toml file beside it")
    if text is None and _FOREIGN.fullmatch(path.name) and path.is_file() and not is_spec(path):
        raise InputError(
            f"{path} is another tool's file, not a spec",
            hint=f"run `{command_line('import', path)}`, which makes a spec of it",
        )
    document = Document(path, text)
    root = Value.merged(list(_layers(document, ()).values()))
    root.allow_only(_KEYS, _HINTS)
    if not root["python"].given and not (root["extends"].given and not root.below):
        root["python"].report("this key is required", 'add python = "3.11" above the first [table]')
    channels = read_locations(root["channels"], ("conda-forge",), names=r"\w[\w.-]*(/label/[\w.-]+)?")
    if root["channels"].raw == []:
        root["channels"].report("Python itself comes from a channel, so one is needed")
    indexes = read_indexes(root["indexes"])
    rules, rules_off = load_rules(root["rules"])
    prefer = root["prefer"].choice(("conda", "pypi", "conda-first"))
    spec = Spec(
        path=path,
        name=document.root["name"].parsed(_environment_name) or path.stem,
        python=root["python"].parsed(_python_range) or SpecifierSet(),
        python_origin=root["python"].origin,
        targets=_targets(root, entries.Repositories(channels, indexes)),
        channels=channels,
        indexes=indexes,
        find_links=read_locations(root["find-links"], (), names=""),
        exclude_newer=root["exclude-newer"].moment(),
        as_of=_read_as_of(root["as-of"]),
        constraints=entries.bounds(root["constraints"]),
        # A later file's override replaces an earlier one's.
        overrides=tuple(
            {entry.name: entry for layer in root["overrides"].layers for entry in entries.bounds(layer)}.values()
        ),
        exclude=entries.names(root["exclude"]),
        allow_build=entries.names(root["allow-build"]),
        recipes=read_recipe_settings(root["recipes"]),
        prefer="pypi" if prefer == "pypi" else "conda",
        conda_first=prefer == "conda-first",
        align=root["align"].flag(True),
        rules=rules,
        rules_off=rules_off,
        names_targets=bool(root["targets"].raw or root["targets"].below),
        files=(path, learnt_path(path), *document.included),
    )
    _report_contradictions(root, spec)
    document.raise_problems()
    return spec


def _layers(document: Document, open_files: tuple[Path, ...]) -> dict[Path, Value]:
    """The specs that it extends, each once and after its own bases; and last, itself."""
    own = document.path.resolve()
    layers: dict[Path, Value] = {}
    for item in document.root["extends"].one_or_more():
        if (name := item.text()) is None:
            continue
        path = document.path.parent / name
        if not (name.isprintable() and os.path.isfile(path)):  # noqa: PTH113
            item.report(f'"{name}" is not a file (paths are relative to the file that they are written in)')
        elif path.resolve() in (*open_files, own):
            item.report(f"{name} extends this file, directly or not, so they go in a circle")
        elif len(document.top.included) > _MOST_BASES:
            item.report(f"a spec may have at most {_MOST_BASES} bases")
        elif base := document.including(path, partial(Document, top=document.top)):
            layers.update(_layers(base, (*open_files, own)))
    return {**layers, own: document.root}


def _targets(root: Value, repositories: entries.Repositories) -> tuple[TargetSpec, ...]:
    python, conda = entries.read_scope(root, repositories, per_target=False)
    env = read_variables(root["env"])
    checks = _read_checks(root["verify"])
    if isinstance(root["targets"].raw, list):
        root["targets"].report("expected a table for each target, found a list", _HINTS["platforms"])
        return ()
    tables = root["targets"].table()
    found = [(_read_target(name, table), table) for name, table in tables.items()] or [
        (Target.default(platform), root["targets"][platform]) for platform in DEFAULT_PLATFORMS
    ]
    specs = []
    for target, table in found:
        own_python, own_conda = entries.read_scope(table, repositories, per_target=True)
        own_env = read_variables(table["env"])
        own_checks = _read_checks(table["verify"])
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
    return tuple(sorted(specs, key=lambda target_spec: target_spec.target.name))


def _report_contradictions(root: Value, spec: Spec) -> None:
    reported: set[Origin] = set()
    for wanted in spec.targets:
        first: dict[tuple[str, str], PythonEntry] = {}
        for entry in wanted.python_entries:
            if entry.name in spec.exclude and entry.origin not in reported:
                reported.add(entry.origin)
                root["exclude"].report(
                    f"{entry.name} is excluded here, but {_place(entry.origin, root['exclude'].origin)} asks for it"
                )
            for key in ("direct", "index"):
                other = first.setdefault((entry.name, key), entry) if getattr(entry, key) else entry
                differs = getattr(other, key) != getattr(entry, key) and not (entry.marker or other.marker)
                if differs and entry.origin not in reported:
                    reported.add(entry.origin)
                    root.document.report_at(
                        entry.origin, f"{_place(other.origin, entry.origin)} takes {entry.name} from elsewhere"
                    )


def _place(origin: Origin, seen_from: Origin) -> str:
    return f"line {origin.line}" if origin.file == seen_from.file else str(origin)


def _read_as_of(value: Value) -> datetime.datetime | None:
    """Return the end of the day that `as-of` names, in UTC."""
    if not value.given:
        return None
    try:
        day = datetime.date.fromisoformat(str(value.raw).strip() if type(value.raw) is not int else "")
        return datetime.datetime.combine(day + datetime.timedelta(days=1), datetime.time(), datetime.UTC)
    except (ValueError, OverflowError):
        value.report(f'"{value.raw}" is not a day', "write it as 2023-10-11, with no time")
        return None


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


_TARGET_KEYS = (
    *("platform", "glibc", "macos", "cuda", "compute-capability", "metal", "require-gpu"),
    *("env", "verify", "groups", *TABLES),
)
_SYSTEMS_WITH = {"glibc": ("Linux",), "macos": ("Darwin",), "cuda": ("Linux", "Windows")}


def _read_target(name: str, table: Value) -> Target | None:
    table.allow_only(_TARGET_KEYS, {"osx": 'did you mean "macos"?', "python": "all targets share the top-level python"})
    platform = _platform(name, table)
    glibc = table["glibc"].parsed(_glibc)
    macos = table["macos"].parsed(lambda text: _macos(text, platform))
    cuda = table["cuda"].parsed(_cuda, 'use the "CUDA Version" that nvidia-smi prints, such as "12.4"')
    capability = table["compute-capability"].parsed(
        _capability, "nvidia-smi --query-gpu=compute_cap --format=csv prints it"
    )
    if capability and not table["cuda"].given:
        table["compute-capability"].report("this key goes with cuda", 'add the "CUDA Version" that nvidia-smi prints')
    metal = table["metal"].flag(False)
    require_gpu = table["require-gpu"].flag(True)
    if platform is None:
        return None
    target = Target.default(platform, name)
    for key, systems in _SYSTEMS_WITH.items():
        if table[key].given and target.system not in systems:
            hint = "remove it; for an Apple GPU set metal = true" if key == "cuda" else "remove it"
            table[key].report(f"{platform} has no {key}", hint)
    if metal and platform != "osx-arm64":
        table["metal"].report(f"{platform} has no Metal GPU", "set it on an osx-arm64 target")
    return replace(
        target,
        glibc=glibc or target.glibc,
        macos=macos or target.macos,
        cuda=cuda,
        metal=metal,
        require_gpu=require_gpu,
        compute_capability=capability,
    )


def _platform(name: str, table: Value) -> str | None:
    # The name becomes part of a file name.
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII):
        table.report("a target's name may hold only letters, digits, '.', '_' and '-'", _platform_hint(name))
        return None
    if not table["platform"].given:
        if name not in PLATFORMS:
            hint = f"{_platform_hint(name)} A target with another name needs a platform key."
            table.report(f'"{name}" is not a conda platform', hint)
            return None
        return name
    platform = table["platform"].text()
    if platform is None:
        return None
    if platform not in PLATFORMS:
        table["platform"].report(f'"{platform}" is not a conda platform', _platform_hint(platform))
        return None
    if name in PLATFORMS and name != platform:
        table["platform"].report(f"a target named {name} cannot be for {platform}", "rename the target")
    return platform


def _platform_hint(spelling: str) -> str:
    if meant := platforms_meant_by(spelling):
        quoted = (f'"{name}"' for name in meant)
        return f"did you mean {listed(quoted, 'or')}?"
    hint = suggestion(spelling, PLATFORMS)
    return hint if hint.endswith("?") else f"{hint}."


def _major_minor(text: str, example: str) -> str:
    match = re.fullmatch(r"(\d{1,3})(?:\.(\d{1,3})(?:\.\d+)?)?", text, re.ASCII)
    if not match:
        raise ValueError(f'"{text}" is not a version such as "{example}"')
    return f"{int(match[1])}.{int(match[2] or 0)}"


def _glibc(text: str) -> str:
    version = _major_minor(text, "2.28")
    if not (2, 5) <= numbers(version) < (3, 0):
        raise ValueError(f'"{text}" is not a glibc version such as "2.28"')
    return version


def _macos(text: str, platform: str | None) -> str:
    version = _major_minor(text, "13.0")
    oldest = "11.0" if platform == "osx-arm64" else "10.9"
    if numbers(version) < numbers(oldest):
        raise ValueError(f"the oldest macOS for this platform is {oldest}")
    return version


def _cuda(text: str) -> str:
    version = _major_minor(text, "12.4")
    if numbers(version)[0] >= 100:
        raise ValueError(f'"{text}" looks like a driver version, not a CUDA version')
    return version


def _capability(text: str) -> str:
    version = _major_minor(text, "7.5")
    if numbers(version)[0] >= 30:
        raise ValueError(f'write "{text}" with a dot, such as "7.5" for sm_75')
    return version


def _read_checks(table: Value) -> dict[str, Check]:
    checks = {}
    for name, merged in table.table().items():
        value = merged.layers[-1]
        value.allow_only(("python", "command", "imports"))
        code = value["python"].text(free=True)
        words = tuple(word for item in value["command"].items() if (word := item.text(free=True)) is not None)
        kinds = [code is not None, bool(words), value["imports"].given]
        if isinstance(value.raw, dict) and sum(kinds) != 1:
            value.report(
                "a check has either python or command or imports",
                'write { python = "import x" }, { command = ["x"] } or { imports = "." }',
            )
        if code is not None:
            words = ("python", "-c", code)
        checks[name] = Check(name, words, value.origin, read_existing_path(value["imports"], "folder"))
    return checks
