"""Check that a lock still satisfies its spec, without solving or using the network."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

from lockgen.base.errors import InputError, LockgenError
from lockgen.cli import output
from lockgen.spec.discovery import find_spec


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `lockgen check`."""
    parser.add_argument("specs", metavar="SPEC", type=Path, nargs="*", help="the specs, TOML files")
    parser.add_argument("--all", action="store_true", help="check every spec below this folder whose lock is in git")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    """Check each spec, and return the highest of their exit codes."""
    from lockgen.project.freshness import require_current
    from lockgen.spec.load import load_spec

    results = []
    code = 0
    for path in _chosen_specs(arguments):
        try:
            require_current(load_spec(path))
        except LockgenError as error:
            output.show_problems(error.problems)
            code = max(code, error.exit_code)
            results.append({"spec": str(path), "ok": False, "errors": list(map(asdict, error.problems))})
        else:
            output.remark("ok", f"{path} is satisfied by its lock")
            results.append({"spec": str(path), "ok": True, "errors": []})
    if arguments.json:
        output.show_json({"ok": code == 0, "specs": results})
    return code


def _chosen_specs(arguments: argparse.Namespace) -> list[Path]:
    paths = list(arguments.specs)
    if arguments.all:
        from lockgen.lock.revisions import locked_specs

        paths += locked_specs(Path())
    if not paths and arguments.all:
        raise InputError("git has no lock with a spec beside it here", hint="`git add` the lock, or name the spec")
    return list(dict.fromkeys(paths)) or [find_spec()]
