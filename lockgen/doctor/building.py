"""Could this machine build a large package from source?"""

from __future__ import annotations

from collections.abc import Iterator

from lockgen.base.wording import Level, Note
from lockgen.host.facts import MachineFacts
from lockgen.lock.model import LockedTarget

GIB = 2**30
# A rule of thumb: a few C++ compilers at once, beside the build tool.
_ENOUGH_MEMORY = 7 * GIB


def building_findings(survey: MachineFacts, locked: LockedTarget | None) -> Iterator[Note]:
    builds = locked is not None and any(package.kind == "recipe" for package in locked.packages)
    level: Level = "warning" if builds else "note"
    if survey.memory is not None and survey.memory < _ENOUGH_MEMORY:
        more = "raise the container's limit (Docker Desktop: Settings, Resources)" if survey.container else "add swap"
        yield Note(
            level,
            f"with {survey.memory / GIB:.1f} GiB of memory, a large source build such as jaxlib's may be killed",
            id="little-memory",
            fix=f"{more}, or build with fewer jobs",
        )
    for folder, fix in (
        (survey.project_folder, "if a build fails, move the project to a path without one"),
        (survey.cache_folder, "set LOCKGEN_CACHE_DIR to a path without one"),
    ):
        if any(map(str.isspace, folder)):
            yield Note(level, f'"{folder}" has a space, which breaks many source builds', id="space-in-path", fix=fix)
