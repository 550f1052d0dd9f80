"""Names such as ffmpeg, which mean a program to conda and some abandoned upload to an index."""

from __future__ import annotations

import asyncio
import datetime
from collections.abc import Collection

from lockgen.base.errors import SystemFault
from lockgen.sources.fetcher import Fetcher
from lockgen.sources.pypi.releases import upload_time
from lockgen.spec.model import Spec

_ABANDONED_AFTER = datetime.timedelta(days=3 * 365)


def means_conda_program(spec: Spec, name: str, targets: Collection[str], *, offline: bool) -> bool:
    """A channel has the name, for something with no Python in it, and the index has had nothing under it for years."""

    async def look() -> bool:
        async with Fetcher(spec, offline=offline) as sources:
            releases = await sources.releases(name)
            files = [file for release in releases[:1] for file in release.files]
            times = [time for file in files if (time := upload_time(file))]
            is_recent = bool(times) and datetime.datetime.now(datetime.UTC) - max(times) < _ABANDONED_AFTER
            if not files or is_recent or (not times and any(file.is_wheel for file in files)):
                return False
            platforms = {wanted.target.platform for wanted in spec.select(targets)}
            builds = [
                build for platform in platforms for build in (await sources.conda_packages(platform, [name]))[name]
            ]
            return bool(builds) and not max(builds, key=lambda build: build.record.version).uses_python

    try:
        return asyncio.run(look())
    except SystemFault:
        return False  # The solve meets the same fault, and reports it.
