"""This module generates a recipe from the scan of an sdist.

Text from an sdist is untrusted, so all of it is checked.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import yaml
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.declared.metadata import parse_requirement
from lockgen.recipe.hints import build_hints
from lockgen.recipe.requirements import conda_name, conda_spec
from lockgen.recipe.sdist_scan import SdistScan
from lockgen.recipe.written import RECIPE_FILE
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.targets import PLATFORMS, Target

_TEST_FILE = "check_imports.py"
_PLATFORMS = [name for name, platform in PLATFORMS.items() if platform.system != "Windows"]
_COMPILERS = ("c", "cxx", "fortran", "rust")
_MINORS = range(8, 21)
_HEADER = """\
# lockgen supplies version, sdist_url and sdist_sha256, and takes the bounds of run requirements from the sdist.
# Add native libraries to `host`: they are locked, and the build uses the locked ones.
"""

Item = str | dict[str, str]


def generate(name: str, version: str, scan: SdistScan, caps: Mapping[str, str]) -> dict[str, str]:
    """Return the text of each file of the recipe, by name. `caps` has the version that each tool must stay below."""
    native = scan.metadata.native
    languages = {"c", *scan.languages} if native else set()
    tools = list(map(parse_requirement, scan.metadata.build_requires))
    named = {canonicalize_name(requirement.name) for requirement in tools}
    if "cython" in languages and "cython" not in named:
        tools.append(Requirement("cython"))
    hints = build_hints()
    programs = named.intersection(hints.tools["programs"]).union(scan.programs)
    if "swig" in languages:
        programs.add("swig")
        languages.add("cxx")
    for tool in named:
        programs.update(hints.programs.get(tool, ()))
    libraries = [hints.headers[header] for header in scan.headers if native and header in hints.headers]
    libraries += hints.projects.get(name, ())
    build: list[Item] = [f"${{{{ compiler('{language}') }}}}" for language in _COMPILERS if language in languages]
    if native:
        build.append("${{ stdlib('c') }}")
    if native and "gcc" in caps:
        # GCC's C++ and Fortran compilers follow its C compiler's version.
        build.append({"if": "linux", "then": f"gcc_${{{{ target_platform }}}} <{caps['gcc']}"})
    build += [f"{program} <{caps[program]}" if program in caps else program for program in sorted(programs)]
    module = name.replace("-", "_")
    check = f"python {_TEST_FILE} {name}{' --compiled' if native else ''}"
    recipe = {
        "schema_version": 1,
        "package": {"name": conda_name(name), "version": "${{ version }}"},
        "source": {"url": "${{ sdist_url }}", "sha256": "${{ sdist_sha256 }}"},
        "build": {"script": ["${{ PYTHON }} -m pip install . --no-deps --no-build-isolation -v"]},
        "requirements": {
            "build": build,
            "host": _unique(["python", "pip", *_host_tools(tools, programs, caps), *sorted(libraries)]),
            "run": _unique(["python", *_run_requirements(scan.metadata.requires)]),
        },
        "tests": [
            *([{"python": {"imports": [module], "pip_check": False}}] if module in scan.packages else []),
            {"script": [check], "files": {"recipe": [_TEST_FILE]}},
        ],
        "about": _about(scan),
        "extra": {"lockgen": {"distribution": name, "versions": _minor_series(Version(version))}},
    }
    sections = (yaml.safe_dump({key: value}, sort_keys=False, width=120) for key, value in recipe.items() if value)
    test = Path(__file__).with_name(_TEST_FILE).read_text(encoding="utf-8")
    return {RECIPE_FILE: _HEADER + "\n".join(sections), _TEST_FILE: test}


def with_native_flag(scan: SdistScan, *, compiled: bool) -> SdistScan:
    """Mark the scan as needing a compiler if `compiled`, which means that the release has only platform wheels."""
    return replace(scan, metadata=replace(scan.metadata, native=scan.metadata.native or compiled))


def _host_tools(tools: list[Requirement], programs: set[str], caps: Mapping[str, str]) -> Iterable[Item]:
    """Yield the host requirements for the sdist's build requirements, each below its cap."""
    for tool in tools:
        name = canonicalize_name(tool.name)
        # NumPy's bounds are for making a wheel that suits many NumPys; this build is for the locked one.
        if name in ("numpy", "oldest-supported-numpy"):
            yield "numpy"
        elif name not in programs:
            bounded = tool
            if name in caps and not _requires_at_least(tool, caps[name]):
                bounded = Requirement(f"{name}{tool.specifier & f'<{caps[name]}'}")
            yield from _conditional(conda_spec(bounded), tool.marker)


def _requires_at_least(tool: Requirement, cap: str) -> bool:
    """Return whether the sdist asks for a tool at its cap or above, such as a pre-release of its day."""
    floors = (parse_version(clause.version) for clause in tool.specifier if clause.operator in (">", ">=", "==", "~="))
    return any(floor.release >= Version(cap).release for floor in floors if floor)


def _run_requirements(texts: Iterable[str]) -> Iterable[Item]:
    for requirement in map(parse_requirement, texts):
        yield from _conditional(conda_name(requirement.name), requirement.marker)


def _conditional(spec: str, marker: Marker | None) -> list[Item]:
    """Return the recipe's items for a requirement with a marker.

    The marker becomes selectors by being evaluated for every platform and every Python.
    """
    if marker is None:
        return [spec]
    platforms_by_minors: dict[tuple[int, ...], list[str]] = {}
    for platform in _PLATFORMS:
        minors = tuple(minor for minor in _MINORS if _marker_holds(marker, platform, minor))
        if minors:
            platforms_by_minors.setdefault(minors, []).append(platform)
    items: list[Item] = []
    for minors, platforms in platforms_by_minors.items():
        conditions = []
        if platforms != _PLATFORMS:
            conditions.append(f"target_platform in {platforms}")
        if bounds := _python_bounds(minors):
            conditions.append(f"match(python, '{bounds}')")
        items.append({"if": " and ".join(conditions), "then": spec} if conditions else spec)
    return items


def _marker_holds(marker: Marker, platform: str, minor: int) -> bool:
    return marker.evaluate({**marker_environment(Target.default(platform), f"3.{minor}.0"), "extra": ""})


def _python_bounds(minors: tuple[int, ...]) -> str:
    """Return the bounds that allow exactly these minor versions of Python 3, or "" if they are all of them."""
    oldest, newest = minors[0], minors[-1]
    bounds = []
    if oldest != _MINORS[0]:
        bounds.append(f">=3.{oldest}")
    if newest != _MINORS[-1]:
        bounds.append(f"<3.{newest + 1}")
    bounds += [f"!=3.{minor}" for minor in range(oldest, newest) if minor not in minors]
    return ",".join(bounds)


def _unique(items: list[Item]) -> list[Item]:
    return [item for at, item in enumerate(items) if item not in items[:at]]


def _about(scan: SdistScan) -> dict[str, object]:
    """Return the recipe's `about` section, with only characters that cannot be read as a template."""
    try:
        licence = str(canonicalize_license_expression(scan.licence))
    except InvalidLicenseExpression:
        words = "-".join(re.findall(r"[A-Za-z0-9.]+", scan.licence)[:5])
        licence = f"LicenseRef-{words}" if words not in ("", "UNKNOWN") else ""
    summary = re.sub(r"[^\w .,:;()/+'-]", "", scan.summary)[:200].strip()
    about = {"summary": summary, "license": licence, "license_file": list(scan.licence_files)}
    return {key: value for key, value in about.items() if value}


def _minor_series(version: Version) -> str:
    """Return the specifier for all releases with this major and minor version."""
    epoch = f"{version.epoch}!" if version.epoch else ""
    return f"=={epoch}{version.major}.{version.minor}.*"
