"""This module represents one build of a conda package, and evaluates match specs against it."""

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
    """Parse a match spec, or return None if it is not valid."""
    try:
        return MatchSpec(text)
    except InvalidMatchSpecError:
        return None


@cache
def virtual_packages(target: Target) -> list[GenericVirtualPackage]:
    """Return a target's virtual packages, such as `__glibc` and `__cuda`, in rattler's form."""
    return [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString(build))
        for name, (version, build) in target.virtual_packages().items()
    ]


def _evaluate_condition(condition: str, holds: Callable[[str], bool]) -> bool:
    """Evaluate match specs that are joined by `and`, `or` and parentheses. `holds` evaluates one match spec."""
    words = [word.strip() for word in re.split(r"(?![^\[]*\])([()]|\sand\s|\sor\s)", condition) if word.strip()]
    # The stack has the values of the `or` alternatives in each open parenthesis. `and` extends the last of them.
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
    """This class wraps rattler's record of one build, and keeps the fields that a solve reads often.

    There is one object for each URL, so objects are compared by identity.
    """

    def __init__(self, record: RepoDataRecord, url: str) -> None:
        self.record = record
        self.url = url
        self.name: str = record.name.normalized
        self.version = str(record.version)
        self.channel = record.channel
        self.depends: list[str] = record.depends

    @cached_property
    def build(self) -> str:
        """Return the build string."""
        return str(self.record.build)

    @cached_property
    def needs(self) -> frozenset[str]:
        """Return the names of the packages that this build depends on."""
        return frozenset(map(name_in, self.depends))

    def depends_with(self, extras: Iterable[str], holds: Callable[[str], bool]) -> list[str]:
        """Return the dependencies, with those of the extras (CEP 44) and without those whose condition fails (CEP 43).

        `holds` says whether the environment meets one match spec of a condition.
        """
        specs = list(self.depends)
        for extra in extras:
            specs += self.record.extra_depends.get(extra, ())
        active = []
        for spec in specs:
            parsed = match_spec(spec) if "when" in spec else None
            if not (parsed and parsed.condition) or _evaluate_condition(str(parsed.condition), holds):
                active.append(spec)
        return active

    @property
    def is_misnamed(self) -> bool:
        """Return whether the record's name or version disagrees with its file name."""
        start = f"{self.name}-{self.version}-"
        return f"/{start}" not in self.url and not file_name(self.url).startswith(start)

    @cached_property
    def sha256(self) -> str | None:
        """Return the file's SHA-256, or None if the repodata has none."""
        digest = self.record.sha256
        return digest.hex() if digest else None

    @cached_property
    def uses_python(self) -> bool:
        """Return whether the package depends on Python, and so may hold a Python distribution."""
        if self.name in ("python", "python_abi"):
            return False
        return not self.needs.isdisjoint(("python", "python_abi")) or self.record.noarch.python

    @cached_property
    def is_noarch(self) -> bool:
        """Return whether the build is noarch. Such a build was tested with one Python, and only claims the others."""
        return self.record.subdir == "noarch"

    def matches(self, dependency: str) -> bool:
        """Return whether this build meets a match spec. It never meets one that is not valid."""
        spec = match_spec(dependency)
        return spec is not None and spec.matches(self.record)

    def __repr__(self) -> str:
        return f"{self.name} {self.version} {self.build}"
