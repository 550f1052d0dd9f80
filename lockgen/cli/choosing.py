"""Chooses the spec or the lock that a command works on, and the environments of a spec."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lockgen.base.errors import CheckError, InputError, LockgenError
from lockgen.cli import output
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT, find_spec, lock_path_of

if TYPE_CHECKING:
    from lockgen.spec.model import Spec

Json = dict[str, Any]


def add_environment_option(
    parser: argparse.ArgumentParser, meaning: str = "use this one of the spec's environments"
) -> None:
    """Add `--environment` to a command that works on one environment."""
    parser.add_argument("--environment", metavar="NAME", default=DEFAULT_ENVIRONMENT, help=meaning)


def add_environments_option(parser: argparse.ArgumentParser) -> None:
    """Add `--environment` to a command that covers all of a spec's environments."""
    parser.add_argument(
        "--environment",
        metavar="NAME",
        dest="environments",
        action="append",
        default=[],
        help="only this one of the spec's environments (repeatable)",
    )


def chosen_source(given: Path | None, environment: str) -> Path:
    """Return the spec, lock or pack that was given, or else the spec here. An environment's lock stands for it."""
    source = given or find_spec()
    if environment == DEFAULT_ENVIRONMENT:
        return source
    if source.suffix != ".toml":
        raise InputError(f"{source} holds one environment", hint="name the spec, or leave out --environment")
    if not (source.is_file() and lock_path_of(source, environment).is_file()):
        from lockgen.project.freshness import solve_hint
        from lockgen.spec.load import load_spec

        spec = load_spec(source, environment=environment)
        raise CheckError(f"{spec.title} has no lock yet", hint=solve_hint(spec))
    return lock_path_of(source, environment)


def with_targets(specs: Sequence[Spec], targets: Collection[str]) -> list[tuple[Spec, list[str]]]:
    """Return each environment that has one of these targets, with those that it has. No targets mean all."""
    known = [[name for name in targets if any(each.target.name == name for each in spec.targets)] for spec in specs]
    specs[0].select(set(targets).difference(*known))
    return [(spec, own) for spec, own in zip(specs, known, strict=True) if own or not targets]


def for_each_environment(work: Mapping[str, Callable[[], Json | None]], *, as_json: bool) -> int:
    """Do the work of each environment, also after another's has failed, and return the highest exit code.

    With `as_json`, print the first one's result. If there are several, "environments" in it has them all by name.
    """
    results, failed, code = dict[str, Json | None](), [], 0
    for name, do in work.items():
        if len(work) > 1:
            output.heading(f"environment {name}", to_stdout=not as_json)
        try:
            results[name] = do()
        except LockgenError as error:
            if len(work) == 1:
                raise
            output.show_problems(error.problems)
            results[name] = {"errors": [problem._asdict() for problem in error.problems]}
            code = max(code, error.exit_code)
            failed.append(name)
    if failed:
        output.remark("error", f"these environments failed, for the reasons above: {', '.join(failed)}")
    if as_json:
        first = next(iter(results.values())) or {}
        output.show_json({**first, "environments": results} if len(work) > 1 else first)
    return code
