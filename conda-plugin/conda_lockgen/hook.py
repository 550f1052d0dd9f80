"""What conda loads on every call, so it imports nothing that conda has not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from conda.plugins import hookimpl  # type: ignore[import-not-found]
from conda.plugins.types import CondaSubcommand  # type: ignore[import-not-found]


def _run(arguments: Sequence[str]) -> int:
    from conda_lockgen.handover import hand_over

    return hand_over(arguments)


@hookimpl  # type: ignore[untyped-decorator]
def conda_subcommands() -> Iterator[CondaSubcommand]:
    yield CondaSubcommand(name="lockgen", summary="Lock conda packages and wheels together.", action=_run)
