"""Show who needs a locked package, what bounds it, and why it has its source."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

import lockgen
from lockgen.base.wording import listed
from lockgen.cli import editing, output

if TYPE_CHECKING:
    from lockgen.project.why import Explanation, Reason


def configure(parser: argparse.ArgumentParser) -> None:
    editing.add_spec_and_words(parser, "PACKAGE", "a distribution or a conda package")
    parser.add_argument("--target", metavar="T", action="append", default=[], help="only this target (repeatable)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    from lockgen.project.freshness import lock_of, staleness
    from lockgen.project.why import why

    path, (package, *others) = editing.spec_and_words(arguments)
    if others:
        raise lockgen.InputError(f"{package} is not a spec, and `why` takes one package")
    spec = lockgen.load_spec(path)
    lock = lock_of(spec)
    accounts = why(spec, lock, package, spec.select(arguments.target))
    if stale := staleness(spec, lock):
        output.remark("warning", f"the lock no longer matches the spec: {stale[0]}")
    if arguments.json:
        output.show_json({"targets": {name: list(map(asdict, found)) for name, found in accounts.items()}})
        return
    alike: dict[tuple[str, ...], list[str]] = {}
    for target, found in accounts.items():
        alike.setdefault(tuple(line for account in found for line in _lines(account)) or ("not locked",), []).append(
            target
        )
    for lines, targets in alike.items():
        output.show(f"{listed(targets)}:")
        for line in lines:
            output.show(f"  {line}")


def _lines(account: Explanation) -> list[str]:
    def bound(reason: Reason) -> str:
        return f"{reason.requirement}, by {reason.by}" + (f" (rule {reason.rule})" if reason.rule else "")

    needers = dict.fromkeys(
        reason.by + (f" (rule {reason.rule})" if reason.rule else "") for reason in account.needed_by
    )
    return [
        f"{account.name} {account.version} ({account.source})",
        f"  source:    {account.source_reason}",
        f"  chain:     {' -> '.join(account.chain)}",
        *([f"  needed by: {', '.join(needers)}"] if needers else []),
        *([f"  bound:     {bound(reason)}" for reason in account.bounded_by] or ["  bound:     none"]),
    ]
