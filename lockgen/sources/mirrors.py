"""This module finds the mirrors that the user's conda, pip and uv are set to use, so that an error can suggest them.

lockgen never uses them unasked, since a lock would then depend on another tool's settings.
"""

from __future__ import annotations

import configparser
import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from lockgen.base.errors import LockgenError, Problem, Unreachable
from lockgen.base.files import read_text
from lockgen.base.locations import is_parsable
from lockgen.base.secrets import without_credentials
from lockgen.base.settings import settings_path
from lockgen.base.toml import parse_toml
from lockgen.net.access import Access
from lockgen.sources.conda.names import channel_url
from lockgen.sources.pypi.indexes import default_index

# These files belong to other tools, so a file that cannot be read is skipped.
_UNREADABLE = (LockgenError, ValueError, TypeError, AttributeError, IndexError, yaml.YAMLError, configparser.Error)
# This is where a mirror was set, the public address, and the setting's value, which may be missing or junk.
_Mirror = tuple[object, str, object]


def with_mirror_hints(error: Unreachable) -> list[Problem]:
    """Return the error's problems, with a hint for each mirror of the failed address that another tool uses."""
    hints = {}
    for origin, public, mirror in (*_conda_mirrors(), *_pip_mirrors(), *_uv_mirrors()):
        public = public.rstrip("/") + "/"
        if not (isinstance(mirror, str) and mirror.startswith(("http://", "https://")) and is_parsable(mirror)):
            continue
        is_another_host = urlsplit(mirror).netloc != urlsplit(public).netloc
        if is_another_host and public in error.url and not Access().mirrored_prefix(public):
            line = " = ".join(json.dumps(url.rstrip("/")) for url in (public, without_credentials(mirror)))
            hints[line] = f"{origin} names a mirror; to use it, add this under [mirrors] in {settings_path()}: {line}"
    return [problem._replace(hints=(*hints.values(), *problem.hints)) for problem in error.problems]


def _config_files(variable: str, *paths: str) -> Iterator[Path]:
    """Yield the files that exist among the one that `variable` names and the usual `paths`."""
    config = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    usual = (path.format(config=config, prefix=sys.base_prefix) for path in paths)
    for name in (os.environ.get(variable, ""), *usual):
        path = Path(os.path.expanduser(name))  # noqa: PTH111
        if path.is_file():
            yield path


def _conda_mirrors() -> Iterator[_Mirror]:
    def url_of(name: str) -> str:
        return channel_url(name, Path())

    alias = url_of("conda-forge").removesuffix("conda-forge/")
    yield "CONDA_CHANNEL_ALIAS", alias, os.environ.get("CONDA_CHANNEL_ALIAS")
    for path in _config_files(
        "CONDARC",
        "~/.condarc",
        "~/.mambarc",
        "~/.conda/.condarc",
        "{config}/conda/.condarc",
        "{prefix}/.condarc",
        "/etc/conda/.condarc",
    ):
        with contextlib.suppress(*_UNREADABLE):
            settings: dict[str, Any] = yaml.safe_load(read_text(path))
            yield path, alias, settings.get("channel_alias")
            for name, base in (settings.get("custom_channels") or {}).items():
                yield path, url_of(name), f"{base.rstrip('/')}/{name}"
            for key in ("mirrored_channels", "custom_multichannels"):
                yield from ((path, url_of(name), urls[0]) for name, urls in (settings.get(key) or {}).items())
            for url in (*(settings.get("channels") or ()), *(settings.get("default_channels") or ())):
                if url.rstrip("/").endswith("/conda-forge"):
                    yield path, url_of("conda-forge"), url


def _pip_mirrors() -> Iterator[_Mirror]:
    yield "PIP_INDEX_URL", default_index(), os.environ.get("PIP_INDEX_URL")
    for path in _config_files(
        "PIP_CONFIG_FILE",
        "{config}/pip/pip.conf",
        "~/.pip/pip.conf",
        "~/Library/Application Support/pip/pip.conf",
        "/etc/pip.conf",
        "/etc/xdg/pip/pip.conf",
    ):
        with contextlib.suppress(*_UNREADABLE):
            parser = configparser.ConfigParser(interpolation=None)
            parser.read_string(read_text(path))
            for section in parser.values():
                yield path, default_index(), section.get("index-url") or section.get("index_url")


def _uv_mirrors() -> Iterator[_Mirror]:
    yield from ((name, default_index(), os.environ.get(name)) for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"))
    for path in _config_files("UV_CONFIG_FILE", "uv.toml", "{config}/uv/uv.toml", "/etc/uv/uv.toml"):
        with contextlib.suppress(*_UNREADABLE):
            settings = parse_toml(read_text(path))
            urls = [index.get("url") for index in settings.get("index", ()) if index.get("default")]
            for url in (*urls, settings.get("index-url"), settings.get("pip", {}).get("index-url")):
                yield path, default_index(), url
