"""Words needs, refusals and missing packages as parts of sentences."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterable

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.base.facts import facts
from lockgen.base.wording import did_you_mean, listed
from lockgen.project.learnt import learnt_headline
from lockgen.solver.engine import (
    AlignedWith,
    AnyNeed,
    CondaNeed,
    Need,
    Node,
    Project,
    Reason,
    Refusal,
    Request,
    Solution,
    SolveView,
)
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import CondaEntry, PythonEntry, Spec
from lockgen.spec.rules.load import learnt_path
from lockgen.spec.rules.model import Rule
from lockgen.spec.targets import FLOOR_OF, Target

SYSTEM_NAMES = {
    "cuda": "a driver for CUDA",
    "compute_capability": "a GPU of compute capability",
    "macos": "macOS",
    "glibc": "glibc",
}
_REFUSALS = {
    Reason.AFTER_EXCLUDE_NEWER: "is newer than exclude-newer",
    Reason.UNDATED: (
        "has no upload time to check against exclude-newer; exclude-newer = false in its entry or its index allows it"
    ),
    Reason.REQUIRES_PYTHON: "needs Python {}",
    Reason.OTHER_PYTHON: "is not the spec's CPython {python}",
    Reason.NO_BUILD_FOR_PYTHON: "has no build for Python {python}",
    Reason.NO_WHEEL_TO_BUILD_WITH: "has no wheel, which a build requirement must have",
    Reason.BUILD_REQUIREMENTS: "has no wheel, and its build requirements are not available as wheels: {}",
    Reason.PROJECT_NEEDS_COMPILER: "needs a compiler; if every machine has one, name the package in allow-build",
    Reason.DYNAMIC_METADATA: "{}; or give its entry a `requires` list",
    Reason.DYNAMIC_SDIST: "{}",
    Reason.DEFECT: "{}",
    Reason.WRONG_METADATA: "has metadata for another name or version than its file's",
    Reason.BAD_MARKER: 'has a marker that cannot be evaluated: "{}"',
    Reason.URL_REQUIREMENT: "needs {} from a URL, which the spec must name too",
    Reason.MISSING_EXTRA: 'has no extra "{}"',
    Reason.LONG_SLIDE: "is over four years older than {}, and is taken only if the entry asks for it",
    Reason.PRERELEASE: "is a pre-release, and nothing asks for one",
    Reason.YANKED: "is yanked, and only an exact pin takes a yanked file",
}


def version_span(ascending: Iterable[str]) -> str:
    """Return one or two versions as they are, and more as "first to last"."""
    versions = list(dict.fromkeys(ascending))
    return " and ".join(versions) if len(versions) <= 2 else f"{versions[0]} to {versions[-1]}"


def name_of(dependent: Node | CondaPackage) -> str:
    """Return the name of the conda package or distribution that has a need."""
    if isinstance(dependent, CondaPackage):
        return dependent.name
    return dependent.project.name if dependent.project else ""


def describe_package(solution: Solution, package: Node | CondaPackage) -> str:
    """Return a chosen package with its version, such as "jax[cuda12] 0.4.35" or "conda's hdf5 1.14"."""
    if isinstance(package, CondaPackage):
        return f"conda's {package.name} {package.version}"
    extra = f"[{package.extra}]" if package.extra else ""
    return f"{name_of(package)}{extra} {solution.candidate(package).version}"


def describe_rule(rule: Rule, spec: Spec) -> str:
    """Return "rule" and its id. A learnt rule also names its file, since the user has not written it."""
    return f"rule {rule.id} in {learnt_path(spec.path)}" if rule.learnt else f"rule {rule.id}"


def describe_root(need: AnyNeed, spec: Spec, *, verb: str = "asks for") -> str:
    """Return a sentence about a need that no package has: an entry's, a rule's for the whole target, or alignment's."""
    why = need.why
    if isinstance(why, AlignedWith):
        return f"it is kept at the same version as on {why.target}"
    if isinstance(why, Rule) and why.learnt:
        return f"{describe_rule(why, spec)} asks for {learnt_headline(why)}"
    asker = "lockgen"
    if isinstance(why, PythonEntry | CondaEntry):
        asker = str(why.origin)
    elif isinstance(why, Rule):
        asker = describe_rule(why, spec)
    return f"{asker} {verb} {describe_wanted(need)}"


def describe_wanted(need: AnyNeed) -> str:
    """Return what a need asks for, and say so if that is a conda package."""
    return f"conda's {need}" if isinstance(need, CondaNeed) else str(need)


def describe_need(need: AnyNeed, spec: Spec, *, brief: bool = False) -> str:
    """Return a package's need as it follows that package's name. If `brief`, a rule's reason is left out."""
    is_optional = isinstance(need, Need | CondaNeed) and need.optional
    if isinstance(need, Need) and is_optional and str(need.specifier) == "<0":
        text = f"cannot go with {need.name}"
    else:
        text = f"{'works only with' if is_optional else 'needs'} {need}"
    if not isinstance(need.why, Rule):
        return text
    reason = "" if brief else f": {need.why.reason}"
    return f"{text} ({describe_rule(need.why, spec)}{reason})"


def describe_refusal(refusal: Refusal, request: Request) -> str:
    """Return a refusal as it follows a package's name and version."""
    target, rule = request.target, refusal.rule
    sdist = "its sdist needs a compiler" if refusal.needs_compiler else "no sdist"
    if rule:
        if refusal.floor:
            key, floor = refusal.floor
            verdict = f"needs {SYSTEM_NAMES[key]} {floor} or newer, and {_setting_of(target, key)}"
        else:
            verdict = f'is ruled out with cuda = "{target.cuda}"' if rule.target.gpu else "is ruled out"
        return f"{verdict}: {rule.reason} ({describe_rule(rule, request.spec)})"
    if refusal.reason is Reason.SYSTEM_TOO_OLD and refusal.floor:
        key, floor = refusal.floor
        return f"has wheels only for {SYSTEM_NAMES[key]} {floor} or newer ({_setting_of(target, key)}), and {sdist}"
    if refusal.reason is Reason.NO_WHEEL:
        for_python = f" for Python {refusal.detail}" if refusal.detail else ""
        return f"has no {target.platform} wheel{for_python}, and {sdist}"
    return _REFUSALS[refusal.reason].format(refusal.detail, python=request.python_minor)


def _setting_of(target: Target, key: str) -> str:
    value = getattr(target, key)
    return f'{target.name} has {key.replace("_", "-")} = "{value}"' if value else f"{target.name} has no CUDA"


def is_about_gpu(refusal: Refusal | None) -> bool:
    """Say whether a rule refuses something because of the target's GPU or driver."""
    if refusal is None or refusal.rule is None:
        return False
    return bool(refusal.rule.target.gpu or (refusal.floor and refusal.floor[0] in ("cuda", "compute_capability")))


def _name_and_bound(project: Project, need: AnyNeed | None) -> str:
    return f"{project.name} {need.specifier}".strip() if isinstance(need, Need) else project.name


def no_conda_provider(request: Request, project: Project, need: AnyNeed | None) -> str:
    """Return the sentence that says that no conda package provides what a need asks for."""
    where = f"{request.target.platform} and Python {request.python_minor}"
    return f"no channel has {_name_and_bound(project, need)} for {where}"


def no_release(view: SolveView, project: Project, need: AnyNeed | None) -> str:
    """Return a sentence that says that no release of a distribution meets a need, and what there is instead."""
    name = project.name
    versions = sorted({candidate.version for candidate in project.ranking.candidates if candidate.version})
    if not versions and name in view.conda_names:
        return f"no index has {name}, and conda's package of that name does not provide it"
    if not versions:
        near = did_you_mean(name, view.conda_names)
        return f"no index or channel has {name}" + (f"; {near}" if near else "")
    if not isinstance(need, Need):
        return f"no candidate of {name} fits"
    if need.specifier.to_range().is_empty:
        return f"the bounds on {name} exclude each other: {need.specifier}"
    if need.source == "recipe":
        return f"no release of {_name_and_bound(project, need)} has an sdist or a recipe to build from"
    if need.source == "conda":
        return no_conda_provider(view.request, project, need)
    if need.source:
        versions = sorted({candidate.version for candidate in project.listed.candidates if candidate.version})
    for clause in sorted(need.specifier, key=str):
        pinned = parse_version(clause.version) if clause.operator == "==" else None
        if pinned and (pinned.local or not need.source):
            return _no_such_version(name, pinned, versions)
    where = " on an index" if need.source and not project.direct else ""
    there_is = f"; there is {version_span(map(str, versions))}" if versions else ""
    return f"there is no {_name_and_bound(project, need)}{where}{there_is}"


def _no_such_version(name: str, pinned: Version, versions: list[Version]) -> str:
    if pinned.local:
        builds = [str(version) for version in versions if version.local and version.public == pinned.public]
        if builds:
            return f"there is no {name} {pinned}; {pinned.public} is spelt {listed(builds)}"
        return f"there is no {name} {pinned}; a local version needs the find-links page that lists it"
    at = bisect(versions, pinned)
    nearest = [str(version) for version in versions[max(0, at - 1) : at + 1]]
    return f"there is no {name} {pinned}; the nearest {'are' if nearest[1:] else 'is'} {listed(nearest)}"


def removed_releases(project: Project, need: AnyNeed | None) -> str | None:
    """If a need can only be met by releases that were removed from the index, return a sentence that says so."""
    if project.name not in facts("removed-releases") or not isinstance(need, Need) or "+" in str(need.specifier):
        return None
    first_kept, page = facts("removed-releases")[project.name]
    if not need.specifier.to_range().is_subset(SpecifierSet(f"<{first_kept}").to_range()):
        return None
    if any(candidate.version and candidate.version in need.specifier for candidate in project.listed.candidates):
        return None
    return (
        f"{_name_and_bound(project, need)} was removed from PyPI, like most of its releases before {first_kept}; "
        f'its makers keep them on a page, which find-links = ["{page}"] adds'
    )


def no_conda_package(view: SolveView, name: str, need: AnyNeed | None) -> str:
    """Return a sentence that says that no build of a conda package, or no virtual package, meets a need."""
    target = view.request.target
    if name in FLOOR_OF:
        key, value = FLOOR_OF[name].replace("_", "-"), getattr(target, FLOOR_OF[name])
        return f'{target.name} has {key} = "{value}"' if value else f"{target.name} has no {key}"
    if name.startswith("__"):
        return f"{target.name} has no {name}"
    if name not in view.conda_names:
        near = did_you_mean(name, view.conda_names) if need and isinstance(need.why, CondaEntry) else None
        return f"no channel has {name} for {target.platform}" + (f"; {near}" if near else "")
    builds = view.conda_builds(name)
    there_is = f"; there is {version_span(package.version for package in reversed(builds))}" if builds else ""
    channel = "the first channel with that name" if view.request.spec.channels[1:] else "the channel"
    return f"{channel} has no {need} for {target.platform}{there_is}"


def floor_for(name: str, need: AnyNeed | None) -> tuple[str, str] | None:
    """Return the target's setting, and the value of it, that would meet a need for a virtual package."""
    if name not in FLOOR_OF:
        return None
    floor = re.search(r">=\s*(\d+)(?:\.(\d+))?", str(need))
    if floor:
        return FLOOR_OF[name], f"{floor[1]}.{floor[2] or 0}"
    return ("cuda", "12.0") if name == "__cuda" else None
