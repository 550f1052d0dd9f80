"""One build of a conda package, with the fields that the solve reads often."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property

from rattler import BuildString, GenericVirtualPackage, MatchSpec, PackageName, RepoDataRecord, Version
from rattler.exceptions import InvalidMatchSpecError

from lockgen.base.locations import file_name
from lockgen.base.names import name_in
from lockgen.spec.targets import Target


@cache
def match_spec(text: str) -> MatchSpec | None:
    try:
        return MatchSpec(text)
    except InvalidMatchSpecError:
        return None


@cache
def virtual_packages(target: Target) -> list[GenericVirtualPackage]:
    return [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString(build))
        for name, (version, build) in target.virtual_packages().items()
    ]


def _is_true(condition: str, holds: Callable[[str], bool]) -> bool:
    """A condition is match specs joined by `and`, `or` and brackets."""
    words = [word.strip() for word in re.split(r"(?![^\[]*\])([()]|\sand\s|\sor\s)", condition) if word.strip()]
    # For each open bracket, its alternatives; the last is the one that `and` extends.
    stack = [[True]]
    for word in words:
        if word == "(":
            stack.append([True])
        elif word == "or":
            stack[-1].append(True)
        elif word != "and":
            value = any(stack.pop()) if word == ")" else holds(word)
            stack[-1][-1] &= value
    return any(stack[0])


class CondaPackage:
    """Compares by identity: there is one of these for each URL."""

    def __init__(self, record: RepoDataRecord, url: str) -> None:
        self.record = record
        self.url = url
        self.name: str = record.name.normalized
        self.version = str(record.version)
        self.channel = record.channel
        self.depends: list[str] = record.depends

    @cached_property
    def build(self) -> str:
        return str(self.record.build)

    @cached_property
    def needs(self) -> frozenset[str]:
        return frozenset(map(name_in, self.depends))

    def depends_with(self, extras: Iterable[str], holds: Callable[[str], bool]) -> list[str]:
        """With these extras (CEP 44), and without those whose condition (CEP 43) fails. `holds` judges a match spec."""
        specs = [*self.depends, *(spec for extra in extras for spec in self.record.extra_depends.get(extra, ()))]
        conditions = (
            (spec, parsed.condition if "when" in spec and (parsed := match_spec(spec)) else None) for spec in specs
        )
        return [spec for spec, condition in conditions if not condition or _is_true(str(condition), holds)]

    @property
    def is_misnamed(self) -> bool:
        """Its record and its file's name disagree."""
        start = f"{self.name}-{self.version}-"
        return f"/{start}" not in self.url and not file_name(self.url).startswith(start)

    @cached_property
    def sha256(self) -> str | None:
        digest = self.record.sha256
        return digest.hex() if digest else None

    @cached_property
    def uses_python(self) -> bool:
        """Only such a package can hold a Python distribution."""
        if self.name in ("python", "python_abi"):
            return False
        return not self.needs.isdisjoint(("python", "python_abi")) or self.record.noarch.python

    @cached_property
    def is_noarch(self) -> bool:
        """Then it was built and tested with one Python, and only says which others it suits."""
        return self.record.subdir == "noarch"

    def matches(self, dependency: str) -> bool:
        spec = match_spec(dependency)
        return spec is not None and spec.matches(self.record)

    def __repr__(self) -> str:
        return f"{self.name} {self.version} {self.build}"
