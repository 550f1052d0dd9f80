"""Reading `[targets.*]`."""

from __future__ import annotations

import re
from dataclasses import replace

from lockgen.spec.entries import TABLES
from lockgen.targets import PLATFORMS, Target, numbers, platforms_meant_by
from lockgen.toml.document import Value
from lockgen.wording import listed, suggestion

_KEYS = ("platform", "glibc", "macos", "cuda", "metal", "require-gpu", "env", "verify", "groups", *TABLES)
_SYSTEMS_WITH = {"glibc": ("Linux",), "macos": ("Darwin",), "cuda": ("Linux", "Windows")}


def read_target(name: str, table: Value) -> Target | None:
    table.allow_only(_KEYS, {"osx": 'did you mean "macos"?', "python": "all targets share the top-level python"})
    platform = _platform(name, table)
    glibc = table["glibc"].parsed(_glibc)
    macos = table["macos"].parsed(lambda text: _macos(text, platform))
    cuda = table["cuda"].parsed(_cuda, 'use the "CUDA Version" that nvidia-smi prints, such as "12.4"')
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
