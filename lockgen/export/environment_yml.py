"""Exports an `environment.yml` in which every package is pinned."""

from __future__ import annotations

import re

import yaml

from lockgen.base.errors import InputError
from lockgen.export import limits
from lockgen.export.model import Export, Exported, header
from lockgen.export.requirements import is_hashed, requirement, url_of
from lockgen.lock.model import LockedPackage
from lockgen.project.opened import folder_name
from lockgen.sources.conda.names import channel_url

FILE = "environment.yml"


def export_environment_yml(subject: Exported) -> Export:
    """Export the target as an `environment.yml`, with the wheels in its `pip` section."""
    conda, others = subject.of_kind("conda"), subject.of_kind("wheel", "sdist", "git", "path")
    channels = _channels(subject, conda)
    dependencies: list[object] = [
        f"{channels[_channel_of(subject, package)]}::{_pinned(package)}" if len(channels) > 1 else _pinned(package)
        for package in conda
    ]
    if others:
        hashed = all(map(is_hashed, others))
        dependencies.append({"pip": [requirement(subject, package, hashed=hashed) for package in others]})
    env = subject.locked.env
    # conda and mamba put these values into shell code unquoted, so only harmless values are exported.
    variables = {name: value for name, value in env.items() if re.fullmatch(r"[\w@+=:,./-]+", value, re.ASCII)}
    document = {
        "name": folder_name(subject.lock),
        "channels": [*channels.values(), "nodefaults"],
        "dependencies": dependencies,
        **({"variables": variables} if variables else {}),
    }
    caveats = [
        "conda packages are pinned by version and build, not by hash, and the installer solves them again",
        *limits.variables(env.keys() - variables.keys()),
        *limits.builds(others),
        *limits.local_files(subject, [*conda, *others]),
        *limits.system(subject),
    ]
    if others:
        caveats.append("the file cannot hold --no-deps: without PIP_NO_DEPS=1, pip resolves the wheels again")
    commands = [f"{'PIP_NO_DEPS=1 ' if others else ''}conda env create --file {FILE}"]
    missing = limits.recipes(subject)
    body = yaml.safe_dump(document, sort_keys=False, width=1 << 30)
    return Export({FILE: header(subject, commands, caveats, missing) + body}, commands, caveats, missing)


def _pinned(package: LockedPackage) -> str:
    if not re.fullmatch(r"[\w.+]+", package.build):
        raise InputError(f"{package.file_name} is locked as a conda package, but is not named like one")
    return f"{package.name}={package.version}={package.build}"


def _channel_of(subject: Exported, package: LockedPackage) -> str:
    return url_of(package.url, subject.folder).rsplit("/", 2)[0]


def _channels(subject: Exported, packages: list[LockedPackage]) -> dict[str, str]:
    """Return a name for the URL of each channel in use. The spec's own names and order are kept where it has them."""
    names = {}
    for channel in subject.lock.channels:
        url = url_of(channel_url(channel, subject.folder), subject.folder).rstrip("/")
        names[url] = channel if re.fullmatch(r"\w[\w./-]*", channel) else url
    used = {_channel_of(subject, package) for package in packages}
    return {url: names.get(url, url) for url in [*names, *sorted(used)] if url in used}
