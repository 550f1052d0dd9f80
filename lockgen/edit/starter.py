"""Chooses the targets of a new spec, and writes the spec that `lockgen init` starts with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import tomlkit

from lockgen.base.errors import InputError
from lockgen.base.wording import command_line, listed, suggestion
from lockgen.edit.spec_text import value_of
from lockgen.host.nvidia import oldest_capability, probe_gpus
from lockgen.host.probe import Host
from lockgen.spec.targets import DEFAULT_PLATFORMS, PLATFORMS, Target, numbers, platforms_meant_by

DEFAULT_PYTHON = ">=3.10"
# Current releases of torch and others have no wheels for an older macOS, and targets are kept at the same versions.
NEW_MACOS = "14.0"

_FLOORS = {"glibc": "the oldest glibc to support", "macos": "the oldest macOS to support"}
_CUDA = 'the "CUDA Version" that nvidia-smi prints'


def known_platforms(names: Iterable[str]) -> list[str]:
    """Return the platforms without repeats. Raises InputError for one that lockgen does not lock for."""
    names = list(dict.fromkeys(names))
    for name in names:
        if name not in PLATFORMS:
            meant = platforms_meant_by(name)
            hint = f"did you mean {listed(meant, 'or')}?" if meant else suggestion(name, PLATFORMS)
            raise InputError(f'"{name}" is not a platform that lockgen locks for', hint=hint)
    return names


def default_platforms(host: Host) -> list[str]:
    """Return the three usual platforms and this machine's."""
    return sorted({*DEFAULT_PLATFORMS, *({host.platform} & PLATFORMS.keys())})


def _usual_target(platform: str) -> Target:
    target = Target.default(platform)
    return replace(target, macos=NEW_MACOS) if target.macos else target


def new_target(host: Host, platform: str) -> Target:
    """Return a new spec's target, with a glibc or macOS no higher than this machine's, so that it installs here."""
    target = _usual_target(platform)
    if target.platform != host.platform:
        return target
    if target.glibc and host.glibc:
        target = replace(target, glibc=min(target.glibc, host.glibc, key=numbers))
    if target.macos and host.macos:
        target = replace(target, macos=min(target.macos, host.macos, key=numbers))
    return target


def lowered_floor_note(target: Target) -> str | None:
    """Return a note for the user if `new_target` lowered this target's glibc or macOS."""
    default = _usual_target(target.platform)
    for key in _FLOORS:
        if getattr(target, key) != getattr(default, key):
            return f"{target.name} has {key} {getattr(target, key)}, as this machine does, not {getattr(default, key)}"
    return None


def target_settings(target: Target) -> dict[str, tuple[str, str]]:
    """Return the keys of a target's table, each with its value and a comment."""
    platform = {} if target.name == target.platform else {"platform": (target.platform, "")}
    meanings = {**_FLOORS, "cuda": _CUDA, "compute-capability": "that of the oldest GPU to support"}
    values = {key: getattr(target, key.replace("-", "_")) for key in meanings}
    return platform | {key: (value, meanings[key]) for key, value in values.items() if value}


def target_table(target: Target, root: str = "") -> str:
    """Return a target's TOML table, with a comment on each key. `root` goes before the table's name."""
    lines = (
        f'{key} = "{value}"{comment and "  # "}{comment}\n' for key, (value, comment) in target_settings(target).items()
    )
    return f"[{root}targets.{target.name}]\n{''.join(lines)}"


def settings_text(settings: Mapping[str, object]) -> str:
    """Return a line of TOML for each setting that is not None."""
    return "".join(
        f"{tomlkit.key(key).as_string()} = {value_of(value).as_string()}\n"
        for key, value in settings.items()
        if value is not None
    )


def wrapper_note(spec_path: Path) -> list[str]:
    """Return the line in which a new spec's author learns of `lockgen wrapper`, unless the folder has one."""
    if spec_path.with_name("lockgenw").exists():
        return []
    command = command_line("wrapper", spec_path)
    return [f"`{command}` writes ./lockgenw, which recreates this environment on a new machine in one step"]


def starter_text(settings: Mapping[str, object], targets: Iterable[Target]) -> str:
    """Return the text of a spec with no packages yet."""
    defaults = {"python": DEFAULT_PYTHON, "channels": ["conda-forge"]}
    filled = {key: value or defaults.get(key) for key, value in settings.items()}
    return "\n".join([settings_text(filled), *map(target_table, targets), "[dependencies]\n"])


def starter_targets(host: Host, platforms: Sequence[str], cuda: str | None) -> tuple[list[Target], list[str]]:
    """Return the targets of a new spec, and notes on how they were fitted to this machine."""
    targets = [new_target(host, platform) for platform in known_platforms(platforms) or default_platforms(host)]
    remarks = list(filter(None, map(lowered_floor_note, targets)))
    if cuda:
        able = [target.name for target in targets if target.system != "Darwin"]
        if not able:
            raise InputError("--cuda needs a Linux or Windows platform")
        gpu = next((platform for platform in (host.platform, "linux-64") if platform in able), able[0])
        targets = [replace(target, cuda=cuda) if target.name == gpu else target for target in targets]
    elif host.cuda and any(target.platform == host.platform for target in targets):
        gpu, capability = host.platform, oldest_capability(probe_gpus()[0])
        targets = [
            replace(target, cuda=host.cuda, compute_capability=capability) if target.name == gpu else target
            for target in targets
        ]
        remarks.append(
            f'[targets.{gpu}] has cuda = "{host.cuda}", for the GPU of this machine; remove that to lock for the CPU'
        )
    return targets, remarks
