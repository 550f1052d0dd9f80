"""Writing a v1 recipe from what an sdist shows. Its text is untrusted: each value is checked or stripped."""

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

from lockgen.recipe.hints import build_hints
from lockgen.recipe.requirements import conda_name, conda_spec
from lockgen.recipe.sdist_scan import SdistScan
from lockgen.recipe.written import RECIPE_FILE
from lockgen.sources.pypi.metadata import parse_requirement
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.targets import PLATFORMS, Target

_TEST_FILE = "check_imports.py"
_PLATFORMS = [name for name, platform in PLATFORMS.items() if platform.system != "Windows"]
_MINORS = range(8, 21)
_HEADER = """\
# lockgen supplies version, sdist_url and sdist_sha256, and takes the bounds of run requirements from the sdist.
# Add native libraries to `host`: they are locked, and the build uses the locked ones.
"""

Item = str | dict[str, str]


def generate(name: str, version: str, survey: SdistScan, caps: Mapping[str, str]) -> dict[str, str]:
    """The recipe's files by name. `caps` has, by build tool, the version that it must stay below."""
    native = survey.metadata.native
    languages = {"c", *survey.languages} if native else set()
    tools = list(map(parse_requirement, survey.metadata.build_requires))
    named = {canonicalize_name(requirement.name) for requirement in tools}
    if "cython" in languages and "cython" not in named:
        tools.append(Requirement("cython"))
    programs = named.intersection(build_hints().tools["programs"]).union(
        *(build_hints().programs.get(tool, ()) for tool in named)
    )
    programs.update(survey.programs)
    libraries = [
        build_hints().headers[header] for header in survey.headers if native and header in build_hints().headers
    ]
    libraries += build_hints().projects.get(name, ())
    compilers = [
        f"${{{{ compiler('{language}') }}}}" for language in ("c", "cxx", "fortran", "rust") if language in languages
    ]
    # GCC's C++ and Fortran compilers follow its C compiler's version.
    old_gcc = (
        [{"if": "linux", "then": f"gcc_${{{{ target_platform }}}} <{caps['gcc']}"}] if native and "gcc" in caps else []
    )
    module = name.replace("-", "_")
    check = f"python {_TEST_FILE} {name}{' --compiled' if native else ''}"
    recipe = {
        "schema_version": 1,
        "package": {"name": conda_name(name), "version": "${{ version }}"},
        "source": {"url": "${{ sdist_url }}", "sha256": "${{ sdist_sha256 }}"},
        "build": {"script": ["${{ PYTHON }} -m pip install . --no-deps --no-build-isolation -v"]},
        "requirements": {
            "build": [
                *compilers,
                *(["${{ stdlib('c') }}"] if native else []),
                *old_gcc,
                *(f"{program} <{caps[program]}" if program in caps else program for program in sorted(programs)),
            ],
            "host": _unique(["python", "pip", *_host_tools(tools, programs, caps), *sorted(libraries)]),
            "run": _unique(["python", *_run_requirements(survey.metadata.requires)]),
        },
        "tests": [
            *([{"python": {"imports": [module], "pip_check": False}}] if module in survey.packages else []),
            {"script": [check], "files": {"recipe": [_TEST_FILE]}},
        ],
        "about": _about(survey),
        "extra": {"lockgen": {"distribution": name, "versions": _series(Version(version))}},
    }
    sections = (yaml.safe_dump({key: value}, sort_keys=False, width=120) for key, value in recipe.items() if value)
    test = Path(__file__).with_name(_TEST_FILE).read_text(encoding="utf-8")
    return {RECIPE_FILE: _HEADER + "\n".join(sections), _TEST_FILE: test}


def with_native_flag(survey: SdistScan, *, compiled: bool) -> SdistScan:
    """`compiled`: the release has wheels for each platform, whatever its sdist looks like."""
    return replace(survey, metadata=replace(survey.metadata, native=survey.metadata.native or compiled))


def _host_tools(tools: list[Requirement], programs: set[str], caps: Mapping[str, str]) -> Iterable[Item]:
    for tool in tools:
        name = canonicalize_name(tool.name)
        # NumPy's bounds are for making a wheel that suits many NumPys; this build is for the locked one.
        if name in ("numpy", "oldest-supported-numpy"):
            yield "numpy"
        elif name not in programs:
            bounded = Requirement(f"{name}{tool.specifier & f'<{caps[name]}'}") if name in caps else tool
            yield from _conditional(conda_spec(tool if _starts_at(tool, caps.get(name)) else bounded), tool.marker)


def _starts_at(tool: Requirement, cap: str | None) -> bool:
    """The source asks for a release at the cap or above it, such as a pre-release of its day."""
    floors = (parse_version(clause.version) for clause in tool.specifier if clause.operator in (">", ">=", "==", "~="))
    return cap is not None and any(floor.release >= Version(cap).release for floor in floors if floor)


def _run_requirements(texts: Iterable[str]) -> Iterable[Item]:
    for requirement in map(parse_requirement, texts):
        yield from _conditional(conda_name(requirement.name), requirement.marker)


def _conditional(spec: str, marker: Marker | None) -> list[Item]:
    """The marker as a recipe's selector, found by trying it on every platform and Python."""
    if marker is None:
        return [spec]
    by_minors: dict[tuple[int, ...], list[str]] = {}
    for platform in _PLATFORMS:
        environments = {minor: marker_environment(Target.default(platform), f"3.{minor}.0") for minor in _MINORS}
        if minors := tuple(
            minor for minor, markers in environments.items() if marker.evaluate({**markers, "extra": ""})
        ):
            by_minors.setdefault(minors, []).append(platform)
    items: list[Item] = []
    for minors, platforms in by_minors.items():
        bounds = [f">=3.{minors[0]}"] * (minors[0] != _MINORS[0]) + [f"<3.{minors[-1] + 1}"] * (
            minors[-1] != _MINORS[-1]
        )
        bounds += [f"!=3.{minor}" for minor in range(minors[0], minors[-1]) if minor not in minors]
        parts = [f"target_platform in {platforms}"] * (platforms != _PLATFORMS)
        parts += [f"match(python, '{','.join(bounds)}')"] * bool(bounds)
        items.append({"if": " and ".join(parts), "then": spec} if parts else spec)
    return items


def _unique(items: list[Item]) -> list[Item]:
    return [item for at, item in enumerate(items) if item not in items[:at]]


def _about(survey: SdistScan) -> dict[str, object]:
    try:
        licence = str(canonicalize_license_expression(survey.licence))
    except InvalidLicenseExpression:
        words = "-".join(re.findall(r"[A-Za-z0-9.]+", survey.licence)[:5])
        licence = f"LicenseRef-{words}" if words not in ("", "UNKNOWN") else ""
    summary = re.sub(r"[^\w .,:;()/+'-]", "", survey.summary)[:200].strip()
    about = {"summary": summary, "license": licence, "license_file": list(survey.licence_files)}
    return {key: value for key, value in about.items() if value}


def _series(version: Version) -> str:
    return f"=={f'{version.epoch}!' if version.epoch else ''}{version.major}.{version.minor}.*"
