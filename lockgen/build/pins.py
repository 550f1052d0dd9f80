"""This module pins a recipe's requirements to the versions in the lock."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.base.names import name_in
from lockgen.declared.metadata import parse_requirement
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.recipe.build_inputs import built_against, wheels_for_build
from lockgen.recipe.render import Rendered
from lockgen.recipe.requirements import conda_spec, runtimes_of
from lockgen.spec.interpreter import minor_of

_SYSTEM_FLOORS = ("sysroot_", "macosx_deployment_target_")


@dataclass(frozen=True)
class Requirements:
    """This record holds the match specs for the three sections of a recipe's requirements."""

    build: list[str]
    host: list[str]
    run: list[str]


def pinned_requirements(
    rendered: Rendered, package: LockedPackage, locked: LockedTarget, *, cross: bool
) -> Requirements:
    """Return the recipe's requirements with the locked libraries pinned exactly and the compilers capped."""
    against = built_against(package, locked)
    python = f"python {minor_of(locked.python or '')}.*"
    names = dict.fromkeys(["python", *map(name_in, rendered.host)])
    wheels = {name: dependency for name, dependency in against.items() if dependency.manager == "pip"}
    host = [_exact_spec(name, against[name]) for name in names if name in against and name not in wheels]
    host += [
        _exact_spec(dependency.name, dependency)
        for dependency in wheels_for_build(package, locked)
        if dependency.kind == "conda"
    ]
    tools = [spec for spec in rendered.host if name_in(spec) not in against]
    build = _toolchain(rendered.build, locked)
    if cross:
        # The host's Python cannot run here, so what it would import goes with the build platform's.
        imported = (name for name in names if name in against and against[name].distributions)
        build += [python, *tools, *(f"{name} <={against[name].version}" for name in imported)]
    else:
        host += tools
    run = [python, *(_run_spec(spec, against) for spec in rendered.run if spec != "python")]
    # A wheel has no run exports to say which of its versions the result suits.
    for name, wheel in wheels.items():
        version = Version(wheel.version)
        run.append(f"{name} >={version.major}.{version.minor},<{version.major + 1}")
    # In a channel, the package's conda dependencies must stand in for its Requires-Dist.
    others = (requirement for requirement in map(parse_requirement, package.requires))
    run += [
        conda_spec(requirement) for requirement in others if canonicalize_name(requirement.name) not in package.provides
    ]
    # A bare name is dropped if another requirement gives the same package a bound.
    bounded = {name_in(spec) for spec in run if " " in spec}
    return Requirements(build, list(dict.fromkeys(host)), [spec for spec in dict.fromkeys(run) if spec not in bounded])


def _exact_spec(name: str, package: LockedPackage) -> str:
    if package.manager == "conda":
        return f"{package.name} =={package.version} {package.build}"
    return f"{name} =={package.version}"


def _toolchain(specs: tuple[str, ...], locked: LockedTarget) -> list[str]:
    """Return the build requirements, with no compiler newer than its locked runtime or C library than the target's."""
    target = locked.target
    pinned = [spec for spec in specs if not name_in(spec).startswith(_SYSTEM_FLOORS)]
    for spec in specs:
        runtimes = runtimes_of(spec, target)
        runtime = locked.conda_package(runtimes[0]) if runtimes else None
        if runtime:
            pinned.append(f"{name_in(spec)} <={'.'.join(runtime.version.split('.')[:3])}")
    if any(name_in(spec).endswith(f"_{target.platform}") for spec in specs):
        stdlib = "macosx_deployment_target_" if target.macos else "sysroot_"
        pinned.append(f"{stdlib}{target.platform} <={target.macos or target.glibc}")
    return pinned


def _run_spec(requirement: str | dict[str, Any], against: dict[str, LockedPackage]) -> str:
    """Return the match spec of a run requirement. A pin such as `pin_compatible` is applied to the locked version."""
    if isinstance(requirement, str):
        return requirement
    pin = next(iter(requirement.values()))
    name = str(pin["name"])
    if name not in against:
        return name
    if pin.get("exact"):
        return _exact_spec(name, against[name])
    parts = against[name].version.split(".")
    lower, upper = str(pin.get("lower_bound") or ""), str(pin.get("upper_bound") or "")
    if lower.startswith("x"):
        lower = ".".join(parts[: lower.count("x")])
    if upper.startswith("x"):
        *head, last = parts[: upper.count("x")]
        upper = ".".join([*head, str(int(re.sub(r"\D.*", "", last) or 0) + 1)]) + ".0a0"
    bounds = [operator + version for operator, version in ((">=", lower), ("<", upper)) if version]
    return f"{name} {','.join(bounds)}".strip()
