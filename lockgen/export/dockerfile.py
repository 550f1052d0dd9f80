"""Exports a Dockerfile that installs the explicit export on micromamba's image."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.facts import is_kind
from lockgen.base.variables import Expanded
from lockgen.base.wording import listed
from lockgen.export import limits
from lockgen.export.explicit import EXPLICIT, explicit_files, pip_commands
from lockgen.export.model import PROJECTS, Export, Exported, as_lines, header
from lockgen.export.requirements import is_local
from lockgen.lock.model import LockedPackage

FILE = "Dockerfile"

_PLATFORMS = {"linux-64": "linux/amd64", "linux-aarch64": "linux/arm64"}
_IMAGE = "mambaorg/micromamba:2"
_FOLDER_IN_IMAGE = "/tmp/lock/"
_PROJECTS_IN_IMAGE = "/projects/"


def export_dockerfile(subject: Exported) -> Export:
    """Export a Linux target as a Dockerfile, together with the files that it copies into the image."""
    locked, target = subject.locked, subject.locked.target
    if target.platform not in _PLATFORMS:
        linux = [locked.target.name for locked in subject.lock.targets if locked.target.platform in _PLATFORMS]
        hint = f"pass --target {listed(linux, 'or')}" if linux else "add [targets.linux-64] to the spec, and solve"
        raise InputError(f"a container runs Linux, but {target.name} does not", hint=hint)
    missing = {
        package.name: "it is a local path, outside the build's context"
        for package in locked.packages
        if is_local(package) and package.kind != "path"
    }
    missing |= limits.recipes(subject)
    packages = [package for package in locked.packages if package.kind != "recipe" and not is_local(package)]
    projects = subject.of_kind("path")
    variables = {
        name: value for name, value in locked.env.items() if value.isprintable() and not isinstance(value, Expanded)
    }
    caveats = [
        "the base image is named by a tag that moves; pin it with --build-arg BASE_IMAGE=NAME@sha256:DIGEST",
        *limits.variables(locked.env.keys() - variables.keys()),
        *limits.builds([*packages, *projects]),
    ]
    if projects:
        names = limits.named(package.name for package in projects)
        caveats.append(f"{PROJECTS}/ holds a copy of {names}: export again when the code has changed")
    if target.cuda:
        caveats.append(f"the image holds no GPU driver: the host needs one for CUDA {target.cuda}")
    commands = ["docker build --tag IMAGE .", f"docker run --rm -it {'--gpus all ' if target.cuda else ''}IMAGE"]
    comment = header(subject, commands, caveats, missing)
    files = explicit_files(subject, packages, comment)
    lines = [f"ARG BASE_IMAGE={_IMAGE}", f"FROM --platform={_PLATFORMS[target.platform]} ${{BASE_IMAGE}}"]
    if any(package.kind == "git" for package in packages) and not locked.conda_package("git"):
        install_git = "apt-get update && apt-get install --yes --no-install-recommends git ca-certificates"
        lines += ["USER root", f"RUN {install_git} && rm -rf /var/lib/apt/lists/*", "USER $MAMBA_USER"]
    # The conda packages get their own layer, so that it stays cached when only the wheels change.
    lines += [
        _copy([EXPLICIT]),
        f"RUN micromamba install --yes --name base --file {_FOLDER_IN_IMAGE}{EXPLICIT} && micromamba clean --all --yes",
    ]
    installs = pip_commands(packages, _FOLDER_IN_IMAGE)
    if installs:
        lines.append(_copy([name for name, text in files.items() if text and name != EXPLICIT]))
        lines += [f"RUN micromamba run --name base {command} --no-cache-dir" for command in installs]
    # The projects come last, since they change most often.
    for package in projects:
        lines += _project_lines(package)
    if projects:
        here = next((package for package in projects if Path(package.url) == Path()), projects[0])
        lines.append(f"WORKDIR {_PROJECTS_IN_IMAGE}{_folder_of(here)}")
    lines += [f"ENV {name}={_quoted(value)}" for name, value in variables.items()]
    copies = {_folder_of(package): subject.folder / package.url for package in projects}
    return Export({FILE: comment + as_lines(lines), **files}, commands, caveats, missing, copies)


def _folder_of(project: LockedPackage) -> str:
    return re.sub(r"[^a-z0-9-]", "_", project.name)


def _project_lines(project: LockedPackage) -> list[str]:
    folder = _folder_of(project)
    # The copy has no git history, from which some projects take their version.
    uses_git = any(is_kind(wheel.name, "version-from-git") for wheel in project.build_requires)
    version = f"SETUPTOOLS_SCM_PRETEND_VERSION={shlex.quote(project.version)} " if uses_git else ""
    install = f"python -m pip install --no-deps --no-cache-dir {'--editable ' if project.editable else ''}"
    return [
        f"COPY --chown=$MAMBA_USER:$MAMBA_USER {PROJECTS}/{folder} {_PROJECTS_IN_IMAGE}{folder}",
        f"RUN {version}micromamba run --name base {install}{_PROJECTS_IN_IMAGE}{folder}",
    ]


def _copy(names: list[str]) -> str:
    return f"COPY --chown=$MAMBA_USER:$MAMBA_USER {' '.join(names)} {_FOLDER_IN_IMAGE}"


def _quoted(value: str) -> str:
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", value) + '"'
