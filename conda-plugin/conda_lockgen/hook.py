"""What conda loads on every call, so it imports nothing that conda has not."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence

from conda.plugins import hookimpl  # type: ignore[import-not-found]
from conda.plugins.types import CondaPostCommand, CondaSubcommand  # type: ignore[import-not-found]


def _run(arguments: Sequence[str]) -> int:
    from conda_lockgen.handover import hand_over

    return hand_over(arguments)


@hookimpl  # type: ignore[untyped-decorator]
def conda_subcommands() -> Iterator[CondaSubcommand]:
    yield CondaSubcommand(name="lockgen", summary="Lock conda packages and wheels together.", action=_run)


# Optional, since an older conda has no such hook.
@hookimpl(optionalhook=True)  # type: ignore[untyped-decorator]
def conda_environment_specifiers() -> Iterator[object]:
    from conda.plugins.types import CondaEnvironmentSpecifier

    if "default_filenames" in CondaEnvironmentSpecifier.__dataclass_fields__:
        from conda_lockgen.lock_file import NAME, LockFile

        yield CondaEnvironmentSpecifier(NAME, LockFile, default_filenames=("*.conda-lock.yml",))


def _fill(command: str) -> None:
    if lock_file := sys.modules.get("conda_lockgen.lock_file"):
        lock_file.fill_environment(command)


@hookimpl  # type: ignore[untyped-decorator]
def conda_post_commands() -> Iterator[CondaPostCommand]:
    yield CondaPostCommand("lockgen", _fill, run_for={"create", "env_create", "env_update", "install", "update"})
