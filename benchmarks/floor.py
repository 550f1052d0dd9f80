"""What lockgen's libraries cost with no code of its own: their imports and, given packages, a solve of conda's side.

Each argument is `platform=package,package`. The repodata comes from lockgen's cache.
"""

import os
import sys

import packaging.requirements  # noqa: F401
import rattler
import yaml  # noqa: F401


def solve(requests: list[str]) -> None:
    import asyncio

    config = rattler.SourceConfig(cache_action="force-cache-only")
    gateway = rattler.Gateway(f"{os.environ['LOCKGEN_CACHE_DIR']}/repodata", config)
    systems = {"__glibc": "2.28", "__linux": "5.10", "__osx": "13.0", "__unix": "0"}
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in systems.items()
    ]

    async def one(request: str) -> None:
        platform, names = request.split("=")
        specs = ["python 3.11.*", *names.split(",")]
        await rattler.solve(["conda-forge"], specs, gateway, [platform, "noarch"], virtual_packages=virtual)

    async def every() -> None:
        await asyncio.gather(*map(one, requests))

    asyncio.run(every())


if __name__ == "__main__":
    if sys.argv[1:]:
        solve(sys.argv[1:])
    os._exit(0)  # As lockgen does.
