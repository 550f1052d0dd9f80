"""Sorting a recipe's requirements into what is locked, and what only the build needs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.names import name_in
from lockgen.recipe.hints import build_hints
from lockgen.recipe.render import Rendered
from lockgen.sources.conda.names import likely_names
from lockgen.sources.pypi.metadata import Metadata, parse_requirement
from lockgen.spec.targets import Target

# By system and compiler, what its output needs at run time. The first bounds the compiler's version.
RUNTIMES = {
    "Linux": {
        "gcc": ("libgcc",),
        "gxx": ("libstdcxx", "libgcc"),
        "gfortran": ("libgfortran5", "libgfortran", "libgcc"),
    },
    "Darwin": {"clangxx": ("libcxx",), "gfortran": ("libgfortran5", "libgfortran")},
}


@dataclass(frozen=True)
class Needs:
    # Match specs that the lock must meet with conda packages.
    conda: tuple[str, ...]
    # What the recipe asks of distributions, beyond their own metadata.
    python: tuple[str, ...]
    # The names whose locked versions go into the build.
    against: tuple[str, ...]


def conda_name(distribution: str) -> str:
    return _conda_names(canonicalize_name(distribution))[0]


def _conda_names(distribution: str) -> tuple[str, ...]:
    """A distribution has an alias where its own name means something else to conda."""
    return likely_names(distribution)[1:] or (distribution,)


def distribution_meant(spec: str, distributions: Iterable[str]) -> str | None:
    """Which of these distributions a match spec names, if any."""
    name = canonicalize_name(name_in(spec))
    return next((distribution for distribution in distributions if name in _conda_names(distribution)), None)


def conda_spec(requirement: Requirement) -> str:
    bounds = []
    for clause in sorted(requirement.specifier, key=str):
        # `===` may be followed by any text.
        if re.fullmatch(r"[\w.!+*]+", clause.version):
            operator = "" if clause.operator == "==" and clause.version.endswith("*") else clause.operator[:2]
            bounds.append(operator + clause.version)
    return f"{conda_name(requirement.name)} {','.join(bounds)}".strip()


def runtimes_of(spec: str, target: Target) -> tuple[str, ...]:
    """Empty unless this build requirement is a compiler with a runtime."""
    return RUNTIMES[target.system].get(name_in(spec).removesuffix(f"_{target.platform}"), ())


def is_python_tool(spec: str, build_requires: Iterable[str]) -> bool:
    return bool(distribution_meant(spec, [*build_hints().tools["python"], *names_in(build_requires)]))


def names_in(requirements: Iterable[str]) -> list[str]:
    return [canonicalize_name(parse_requirement(text).name) for text in requirements]


def needs_of(rendered: Rendered, metadata: Collection[Metadata], target: Target, own: Collection[str]) -> Needs:
    """`own` are the distributions that the project has recipes for, which no channel need have."""
    required = [
        *names_in(text for fields in metadata for text in fields.requires if "extra" not in _marker(text)),
        *own,
    ]
    build_requires = [text for fields in metadata for text in fields.build_requires]
    conda = [name for spec in rendered.build for name in runtimes_of(spec, target)]
    against, python = ["python", *conda], []
    for spec in rendered.host:
        distribution = distribution_meant(spec, [*required, "numpy"])
        if is_python_tool(spec, () if distribution else build_requires):
            continue
        against.append(name_in(spec))
        if distribution:
            python.append(f"{distribution}{_pep_440(spec)}")
        else:
            conda.append(spec)
    for spec in (requirement for requirement in rendered.run if isinstance(requirement, str)):
        if distribution := distribution_meant(spec, [*required, "numpy"]):
            python.append(f"{distribution}{_pep_440(spec)}")
        else:
            conda.append(spec)
    return Needs(tuple(sorted(set(conda) - {"python"})), tuple(sorted(set(python))), tuple(sorted(set(against))))


def _marker(requirement: str) -> str:
    return requirement.partition(";")[2]


def _pep_440(spec: str) -> str:
    """The spec's version bound, where PEP 440 can say it."""
    bound = [*spec.split(), ""][1]
    try:
        return str(SpecifierSet(f"=={bound}" if bound[:1].isdigit() else bound))
    except InvalidSpecifier:
        return ""
