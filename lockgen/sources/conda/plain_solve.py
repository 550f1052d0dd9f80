"""This module runs ordinary conda solves for tools, such as a recipe's toolchain, its tests and the emulator."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path

import rattler

from lockgen.lock.model import LockedPackage
from lockgen.sources.conda.channels import Channels
from lockgen.sources.conda.package import virtual_packages
from lockgen.spec.targets import Target


def solve_specs(
    specs: Sequence[str], target: Target, channels: Sequence[str], *, offline: bool = False
) -> list[LockedPackage] | str:
    """Return the packages that meet the match specs on a target or, if there are none, the solver's message."""
    platforms = [rattler.Subdir(target.platform), rattler.Subdir("noarch")]
    virtual = virtual_packages(target)
    with contextlib.closing(Channels([], Path(), offline=offline)) as source:
        try:
            records = asyncio.run(
                rattler.solve(channels, specs, gateway=source.gateway, platforms=platforms, virtual_packages=virtual)
            )
        except (rattler.exceptions.SolverError, rattler.exceptions.InvalidMatchSpecError) as error:
            return str(error)
        except rattler.exceptions.GatewayError as error:
            raise source.fault(", ".join(channels), error) from error
    return [
        LockedPackage(
            record.name.normalized, str(record.version), "conda", record.url, _hex(record.sha256), _hex(record.md5)
        )
        for record in records
    ]


def _hex(digest: bytes | None) -> str | None:
    return digest.hex() if digest else None
