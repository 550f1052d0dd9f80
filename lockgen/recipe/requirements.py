"""This module sorts a recipe's requirements into those that are locked and those that only the build needs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.names import name_in
from lockgen.declared.metadata import Metadata, parse_requirement
from lockgen.recipe.hints import build_hints
from lockgen.recipe.render import Rendered
from lockgen.sources.conda.names import likely_names
from lockgen.spec.targets import Target

# The output of each compiler needs these packages at run time. The first of them caps the compiler's version.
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
    """This record holds the requirements of a recipe that the lock has to meet."""

    # The lock must meet these match specs with conda packages.
    conda: tuple[str, ...]
    # The recipe adds these Python requirements to those in the distributions' own metadata.
    python: tuple[str, ...]
    # The build uses the locked versions of these packages.
    against: tuple[str, ...]


def conda_name(distribution: str) -> str:
    """Return the usual name of the conda package for a distribution."""
    return _conda_names(canonicalize_name(distribution))[0]


def _conda_names(distribution: str) -> tuple[str, ...]:
    """Return a distribution's conda names. If it has aliases, its own name means something else to conda."""
    return likely_names(distribution)[1:] or (distribution,)


def distribution_meant(spec: str, distributions: Iterable[str]) -> str | None:
    """Return the one of these distributions that a match spec names, or None."""
    name = canonicalize_name(name_in(spec))
    return next((distribution for distribution in distributions if name in _conda_names(distribution)), None)


def conda_spec(requirement: Requirement) -> str:
    """Return the match spec for a Python requirement, without its extras and marker."""
    bounds = []
    for clause in sorted(requirement.specifier, key=str):
        # `===` may be followed by any text.
        if re.fullmatch(r"[\w.!+*]+", clause.version):
            operator = "" if clause.operator == "==" and clause.version.endswith("*") else clause.operator[:2]
            bounds.append(operator + clause.version)
    return f"{conda_name(requirement.name)} {','.join(bounds)}".strip()


def runtimes_of(spec: str, target: Target) -> tuple[str, ...]:
    """Return the runtime packages of a build requirement that is a compiler, and nothing for any other."""
    return RUNTIMES[target.system].get(name_in(spec).removesuffix(f"_{target.platform}"), ())


def _is_python_tool(spec: str, build_requires: Iterable[str]) -> bool:
    """Return whether a match spec names a well-known Python build tool or one of `build_requires`."""
    return bool(distribution_meant(spec, [*build_hints().tools["python"], *names_in(build_requires)]))


def names_in(requirements: Iterable[str]) -> list[str]:
    """Return the normalised name of each PEP 508 requirement."""
    return [canonicalize_name(parse_requirement(text).name) for text in requirements]


def needs_of(rendered: Rendered, metadata: Collection[Metadata], target: Target, own: Collection[str]) -> Needs:
    """Return what the lock must hold for a rendered recipe.

    `own` has the distributions that the project has recipes for, which need not be in any channel.
    """
    # A requirement on one of these distributions may be met from any source, and any other needs a conda package.
    distributions: list[str] = []
    build_requires: list[str] = []
    for fields in metadata:
        distributions += names_in(text for text in fields.requires if "extra" not in _marker(text))
        build_requires += fields.build_requires
    distributions += [*own, "numpy"]
    conda = [name for spec in rendered.build for name in runtimes_of(spec, target)]
    against, python = ["python", *conda], []
    for spec in rendered.host:
        distribution = distribution_meant(spec, distributions)
        if _is_python_tool(spec, () if distribution else build_requires):
            continue
        against.append(name_in(spec))
        if distribution:
            python.append(f"{distribution}{_pep_440(spec)}")
        else:
            conda.append(spec)
    for spec in (requirement for requirement in rendered.run if isinstance(requirement, str)):
        if distribution := distribution_meant(spec, distributions):
            python.append(f"{distribution}{_pep_440(spec)}")
        else:
            conda.append(spec)
    return Needs(tuple(sorted(set(conda) - {"python"})), tuple(sorted(set(python))), tuple(sorted(set(against))))


def _marker(requirement: str) -> str:
    return requirement.partition(";")[2]


def _pep_440(spec: str) -> str:
    """Return a match spec's version bound in PEP 440's syntax, or "" if that cannot express it."""
    bound = [*spec.split(), ""][1]
    try:
        return str(SpecifierSet(f"=={bound}" if bound[:1].isdigit() else bound))
    except InvalidSpecifier:
        return ""
