"""This module reads the settings of one `[targets.NAME]` table: its platform, its oldest system and its GPU."""

from __future__ import annotations

import re
from dataclasses import replace

from lockgen.base.toml import Value
from lockgen.base.wording import listed, suggestion
from lockgen.spec.schema import TARGET_KEYS
from lockgen.spec.targets import PLATFORMS, Target, numbers, platforms_meant_by

_SYSTEMS_WITH_KEY = {"glibc": ("Linux",), "macos": ("Darwin",), "cuda": ("Linux", "Windows")}
_HINTS = {"osx": 'did you mean "macos"?', "python": "all targets share the top-level python"}


def read_target(name: str, table: Value) -> Target | None:
    """Return the target that a table describes, or None if its platform is unknown. Mistakes go to the document."""
    table.allow_only(TARGET_KEYS, _HINTS)
    platform = _read_platform(name, table)
    glibc = table["glibc"].parsed(_parse_glibc)
    macos = table["macos"].parsed(lambda text: _parse_macos(text, platform))
    cuda = table["cuda"].parsed(_parse_cuda, 'use the "CUDA Version" that nvidia-smi prints, such as "12.4"')
    capability = table["compute-capability"].parsed(
        _parse_capability, "nvidia-smi --query-gpu=compute_cap --format=csv prints it"
    )
    if capability and not table["cuda"].given:
        table["compute-capability"].report("this key goes with cuda", 'add the "CUDA Version" that nvidia-smi prints')
    metal = table["metal"].flag(False)
    require_gpu = table["require-gpu"].flag(True)
    if platform is None:
        return None
    target = Target.default(platform, name)
    for key, systems in _SYSTEMS_WITH_KEY.items():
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


def _read_platform(name: str, table: Value) -> str | None:
    # A target's name can become part of a lock's file name.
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
    meant = platforms_meant_by(spelling)
    if meant:
        quoted = (f'"{name}"' for name in meant)
        return f"did you mean {listed(quoted, 'or')}?"
    hint = suggestion(spelling, PLATFORMS)
    return hint if hint.endswith("?") else f"{hint}."


def _parse_major_minor(text: str, example: str) -> str:
    match = re.fullmatch(r"(\d{1,3})(?:\.(\d{1,3})(?:\.\d+)?)?", text, re.ASCII)
    if not match:
        raise ValueError(f'"{text}" is not a version such as "{example}"')
    return f"{int(match[1])}.{int(match[2] or 0)}"


def _parse_glibc(text: str) -> str:
    version = _parse_major_minor(text, "2.28")
    if not (2, 5) <= numbers(version) < (3, 0):
        raise ValueError(f'"{text}" is not a glibc version such as "2.28"')
    return version


def _parse_macos(text: str, platform: str | None) -> str:
    version = _parse_major_minor(text, "13.0")
    oldest = "11.0" if platform == "osx-arm64" else "10.9"
    if numbers(version) < numbers(oldest):
        raise ValueError(f"the oldest macOS for this platform is {oldest}")
    return version


def _parse_cuda(text: str) -> str:
    version = _parse_major_minor(text, "12.4")
    if numbers(version)[0] >= 100:
        raise ValueError(f'"{text}" looks like a driver version, not a CUDA version')
    return version


def _parse_capability(text: str) -> str:
    version = _parse_major_minor(text, "7.5")
    if numbers(version)[0] >= 30:
        raise ValueError(f'write "{text}" with a dot, such as "7.5" for sm_75')
    return version
