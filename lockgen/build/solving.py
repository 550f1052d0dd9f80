"""Plain conda solves at build time: for a test's own requirements, and to explain a toolchain that has none."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path

import rattler

from lockgen.errors import SystemFault
from lockgen.sources.channels import Channels
from lockgen.targets import Target


def solve_specs(specs: Sequence[str], target: Target, channels: Sequence[str]) -> list[rattler.RepoDataRecord] | str:
    """The packages, or the solver's account of why there are none."""
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build))
        for name, (version, build) in target.virtual_packages().items()
    ]
    platforms = [rattler.Subdir(target.platform), rattler.Subdir("noarch")]
    with contextlib.closing(Channels([], Path(), offline=False)) as source:
        try:
            return asyncio.run(
                rattler.solve(channels, specs, gateway=source.gateway, platforms=platforms, virtual_packages=virtual)
            )
        except (rattler.exceptions.SolverError, rattler.exceptions.InvalidMatchSpecError) as error:
            return str(error)
        except rattler.exceptions.GatewayError as error:
            message = f"a build cannot read its channels: {' '.join(str(error).split())}"
            raise SystemFault(message, hint="check the network and HTTPS_PROXY") from error
