"""Evaluates conda's selectors and PEP 508 markers, and translates selectors into markers."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import groupby, product
from typing import Any

from packaging.markers import Marker

from lockgen.spec.interpreter import marker_environment
from lockgen.spec.model import OLDEST_PYTHON
from lockgen.spec.targets import PLATFORMS, Target

# The minor versions of Python 3 that conditions are evaluated for.
MINORS = range(OLDEST_PYTHON[1], 20)

_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


@dataclass(frozen=True)
class Condition:
    """A condition as the set of cases in which it holds. A case is a platform and a minor version of Python 3."""

    cases: frozenset[tuple[str, int]] = frozenset(product(PLATFORMS, MINORS))

    def __and__(self, other: Condition) -> Condition:
        return Condition(self.cases & other.cases)

    @property
    def platforms(self) -> frozenset[str]:
        return frozenset(platform for platform, _ in self.cases)

    @property
    def marker(self) -> str | None:
        """Return this condition as a PEP 508 marker, or None if it always holds. It must hold somewhere."""
        by_pythons: dict[str | None, list[str]] = {}
        for platform in sorted(self.platforms):
            minors = {minor for name, minor in self.cases if name == platform}
            by_pythons.setdefault(_python_marker(minors), []).append(platform)
        return _any_of(all_of(_platform_marker(platforms), pythons) for pythons, platforms in by_pythons.items())


ALWAYS = Condition()


def all_of(*markers: str | None) -> str | None:
    """Join the markers with `and`. Return None if there are none."""
    given = list(dict.fromkeys(filter(None, markers)))
    return " and ".join(f"({marker})" if " or " in marker and given[1:] else marker for marker in given) or None


def _any_of(markers: Iterable[str | None]) -> str | None:
    return " or ".join(filter(None, markers)) or None


def _platform_marker(platforms: Collection[str]) -> str | None:
    others = PLATFORMS.keys() - set(platforms)
    if others <= {"win-64"}:
        return 'sys_platform != "win32"' if others else None
    terms = []
    for platform in platforms:
        values = marker_environment(Target.default(platform), "3.11.0")
        whole_system = all(PLATFORMS[other].system != PLATFORMS[platform].system for other in others)
        machine = None if whole_system else f'platform_machine == "{values["platform_machine"]}"'
        terms.append(all_of(f'sys_platform == "{values["sys_platform"]}"', machine))
    return _any_of(dict.fromkeys(terms))


def _python_marker(minors: Collection[int]) -> str | None:
    ranges = []
    for is_included, group in groupby(MINORS, minors.__contains__):
        run = list(group)
        lower = f'python_version >= "3.{run[0]}"' if run[0] != MINORS[0] else None
        upper = f'python_version < "3.{run[-1] + 1}"' if run[-1] != MINORS[-1] else None
        if is_included:
            ranges.append(all_of(lower, upper))
    return _any_of(ranges)


def _selector_names(platform: str, minor: int) -> dict[str, object]:
    """Return the variables that conda-build gives to selectors in a native build."""
    system, _, architecture = platform.partition("-")
    foreign = ("linux32", "win32", "ppc64le", "s390x", "armv6l", "armv7l", "riscv64", "wasm32", "emscripten", "py2k")
    return {
        **dict.fromkeys((*foreign, "py27", *(f"py3{number}" for number in range(MINORS[-1] + 1))), False),
        **{name: name == system for name in ("linux", "osx", "win")},
        **{f"{name}64": platform == f"{name}-64" for name in ("linux", "osx", "win")},
        **{name: name == architecture for name in ("aarch64", "arm64")},
        **dict.fromkeys(("x86", "x86_64"), architecture == "64"),
        **dict.fromkeys(("target_platform", "build_platform"), platform),
        **dict.fromkeys(("py3k", f"py3{minor}"), True),
        "unix": system != "win",
        "py": int(f"3{minor}"),
        "python_impl": "cpython",
    }


def selector_condition(selector: str) -> Condition | None:
    """Return where a selector holds, or None if that depends on more than the platform and the Python.

    The selector is never passed to `eval`.
    """
    try:
        tree = ast.parse(selector.strip().lower(), mode="eval").body
        return Condition(frozenset(case for case in ALWAYS.cases if _evaluate(tree, _selector_names(*case))))
    except (SyntaxError, KeyError, TypeError, ValueError, RecursionError):
        return None


def _evaluate(node: ast.expr, names: dict[str, object]) -> object:
    match node:
        case ast.Name():
            return names[node.id]
        case ast.BoolOp():
            return (all if isinstance(node.op, ast.And) else any)(_evaluate(operand, names) for operand in node.values)
        case ast.UnaryOp(op=ast.Not()):
            return not _evaluate(node.operand, names)
        case ast.Compare():
            values = [_evaluate(operand, names) for operand in (node.left, *node.comparators)]
            return all(_COMPARISONS[type(op)](*values[at : at + 2]) for at, op in enumerate(node.ops))
    return ast.literal_eval(node)


def marker_holds(marker: str | None, target: Target, minor: int) -> bool:
    """Tell whether a marker holds on a target with this minor version of Python 3. No marker always holds."""
    return marker is None or Marker(marker).evaluate(marker_environment(target, f"3.{minor}.0"))


def widen_to_minor_versions(marker: str) -> str:
    """Widen comparisons with a patch release of Python to the whole minor version, as a spec requires."""

    def widened(match: re.Match[str]) -> str:
        comparison, minor = match[1], match[2]
        patches = (f"{minor}.{patch}" for patch in range(100))
        answers = {
            Marker(match[0]).evaluate({"python_full_version": version, "implementation_version": version})
            for version in patches
        }
        if len(answers) == 1:
            return match[0]
        wider = {"<": "<=", ">": ">=", "~=": "==", "===": "=="}.get(comparison, comparison)
        return 'python_version >= "3"' if wider == "!=" else f'python_version {wider} "{minor}"'

    return re.sub(r'(?:python_full_version|implementation_version) ([<>=!~]+) "(3\.\d+)[^"]*"', widened, marker)
