"""Tell whether a lock still satisfies its spec, with no network and no solve."""

from __future__ import annotations

import argparse
from dataclasses import asdict, replace
from pathlib import Path

import lockgen
from lockgen.base.errors import CheckError, InputError, LockgenError, Problem
from lockgen.base.wording import command_line
from lockgen.cli import output


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("specs", metavar="SPEC", type=Path, nargs="*", help="the specs, TOML files")
    parser.add_argument("--all", action="store_true", help="every spec below this folder whose lock is in git")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    results = []
    code = 0
    for path in _chosen(arguments):
        try:
            _check(path)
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


def _chosen(arguments: argparse.Namespace) -> list[Path]:
    paths = list(arguments.specs)
    if arguments.all:
        from lockgen.lock.revisions import locked_specs

        paths += locked_specs(Path())
    if not paths and arguments.all:
        raise InputError("git has no lock with a spec beside it here", hint="`git add` the lock, or name the spec")
    if not paths:
        raise InputError("there is nothing to check", hint="name a spec, or pass --all")
    return list(dict.fromkeys(paths))


def _check(path: Path) -> tuple[lockgen.Spec, lockgen.Lock]:
    from lockgen.lock.read import NewerFormatError
    from lockgen.project.freshness import lock_of, staleness

    spec = lockgen.load_spec(path)
    solve = f"run `{command_line('solve', path)}`"
    try:
        lock = lock_of(spec)
    except NewerFormatError:
        raise
    except InputError as error:
        # Here a damaged lock is the finding, not bad input.
        mend = (f"{solve}, which keeps both sides' versions where they fit",) if _is_mendable(spec.lock_path) else ()
        raise CheckError(replace(problem, hints=mend or problem.hints) for problem in error.problems) from error
    if reasons := staleness(spec, lock):
        raise CheckError([Problem(f"{spec.lock_path} no longer satisfies {path}", tuple(reasons), (solve,))])
    return spec, lock


def _is_mendable(lock_path: Path) -> bool:
    from lockgen.lock.merge import read_sides

    try:
        return len(read_sides(lock_path)) > 1
    except InputError:
        return False
