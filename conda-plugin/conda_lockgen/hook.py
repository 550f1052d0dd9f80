"""Registers the plugin's hooks. conda loads this module on every call, so it imports only what conda already has."""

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
    """Add the command `conda lockgen`."""
    yield CondaSubcommand(name="lockgen", summary="Lock conda packages and wheels together.", action=_run)


# The hook is optional, since an older conda does not have it.
@hookimpl(optionalhook=True)  # type: ignore[untyped-decorator]
def conda_environment_specifiers() -> Iterator[object]:
    """Let conda read `*.conda-lock.yml` files, if it is new enough to choose a reader by the file's name."""
    from conda.plugins.types import CondaEnvironmentSpecifier

    if "default_filenames" in CondaEnvironmentSpecifier.__dataclass_fields__:
        from conda_lockgen.lock_file import NAME, LockFile

        yield CondaEnvironmentSpecifier(NAME, LockFile, default_filenames=("*.conda-lock.yml",))


def _fill(command: str) -> None:
    # If conda never imported the reader, it has read no lock.
    lock_file = sys.modules.get("conda_lockgen.lock_file")
    if lock_file:
        lock_file.fill_environment(command)


@hookimpl  # type: ignore[untyped-decorator]
def conda_post_commands() -> Iterator[CondaPostCommand]:
    """Install the lock's packages after conda has created the empty environment."""
    yield CondaPostCommand("lockgen", _fill, run_for={"create", "env_create", "env_update", "install", "update"})
