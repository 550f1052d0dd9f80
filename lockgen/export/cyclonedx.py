"""Exports a CycloneDX 1.6 bill of materials. It has no timestamp, so the same lock gives the same bytes."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from lockgen.base.locations import GitSource, is_url
from lockgen.export.model import MARK, Export, Exported
from lockgen.export.requirements import url_of
from lockgen.lock.graph import dependencies
from lockgen.lock.model import LockedPackage

FILE = "bom.cdx.json"

_ROOT = "environment"


def export_cyclonedx(subject: Exported) -> Export:
    """Export the target's packages, their dependencies and their build requirements as a bill of materials."""
    locked = subject.locked
    caveats = ["a lock records neither licences nor suppliers, nor the libraries that a wheel bundles"]
    if not subject.lock.by_lockgen:
        caveats.append("this lock says neither what was asked for nor what its conda packages provide")
    if subject.of_kind("recipe", "git", "path"):
        caveats.append("what is built from a recipe, a repository or a folder has no hash")
    needs: dict[str, set[str]] = {_ROOT: set(), **{_reference(package): set() for package in locked.packages}}
    for edge in dependencies(locked):
        if not edge.optional:
            needs[_reference(edge.holder) if edge.holder else _ROOT].add(_reference(edge.package))
    document = {
        "version": 1,
        "metadata": {
            "lifecycles": [{"phase": "pre-build"}],
            "tools": {"components": [{"type": "application", "name": "lockgen"}]},
            "component": {"type": "application", "bom-ref": _ROOT, "name": subject.lock.name, "description": MARK},
            "properties": [
                _property("target", locked.target.name),
                _property("platform", locked.target.platform),
                *(_property("limit", text) for text in caveats),
            ],
        },
        "components": [*(_component(subject, package) for package in locked.packages), *_build_tools(subject)],
        "dependencies": [{"ref": holder, "dependsOn": sorted(needed)} for holder, needed in needs.items()],
    }
    serial = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(document)).urn
    document = {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": serial, **document}
    return Export({FILE: json.dumps(document, indent=2) + "\n"}, limits=caveats)


def _reference(package: LockedPackage) -> str:
    return f"{package.manager}:{package.name}"


def _property(name: str, value: str) -> dict[str, str]:
    return {"name": f"lockgen:{name}", "value": value}


def _library(kind: str, name: str, version: str, qualifiers: Mapping[str, str] | None = None) -> dict[str, Any]:
    query = "&".join(f"{key}={quote(value, safe=':/')}" for key, value in sorted((qualifiers or {}).items()))
    purl = f"pkg:{kind}/{quote(name, safe='')}@{quote(version, safe='')}" + (f"?{query}" if query else "")
    return {"type": "library", "name": name, "version": version, "purl": purl}


def _address(subject: Exported, location: str) -> str:
    return url_of(location, subject.folder) if is_url(location) else quote(location)


def _file_fields(subject: Exported, location: str, hashes: Mapping[str, str | None]) -> dict[str, Any]:
    return {
        "hashes": [{"alg": name, "content": digest} for name, digest in hashes.items() if digest],
        "externalReferences": [{"type": "distribution", "url": _address(subject, location)}],
    }


def _component(subject: Exported, package: LockedPackage) -> dict[str, Any]:
    # Only a package from a registry gets a package URL. Otherwise a scanner could mistake a local project for a
    # public package of the same name.
    component: dict[str, Any] = {"type": "library", "name": package.name, "version": package.version}
    if package.kind == "conda":
        channel, subdir, _ = ["", "", *_address(subject, package.url).rsplit("/", 2)][-3:]
        extension = "conda" if package.file_name.endswith(".conda") else "tar.bz2"
        qualifiers = {
            "build": package.build,
            "channel": channel.rpartition("/")[2],
            "subdir": subdir,
            "type": extension,
        }
        component = _library("conda", package.name, package.version, qualifiers)
    elif package.kind in ("wheel", "sdist"):
        component = _library("pypi", package.name, package.version, {"file_name": package.file_name})
    elif package.kind == "git":
        repository, commit, _ = GitSource.parse(package.url).checked()
        component["externalReferences"] = [{"type": "vcs", "url": _address(subject, repository)}]
        component["pedigree"] = {"commits": [{"uid": commit}]}
    if "purl" in component:
        component |= _file_fields(subject, package.url, {"SHA-256": package.sha256, "MD5": package.md5})
    # Advisories are filed under PyPI names, which a scanner would otherwise miss inside a conda package.
    if package.provides:
        component["components"] = [_library("pypi", *provided) for provided in sorted(package.provides.items())]
    groups = (_property("group", group) for group in package.categories)
    return {"bom-ref": _reference(package), **component, "properties": [_property("source", package.kind), *groups]}


def _build_tools(subject: Exported) -> list[dict[str, Any]]:
    wheels = {}
    for package in subject.locked.packages:
        for wheel in package.build_requires:
            wheels[wheel.url] = wheel
    return [
        {
            **_library("pypi", wheel.name, wheel.version),
            "scope": "excluded",
            **_file_fields(subject, url, {"SHA-256": wheel.sha256}),
            "properties": [_property("source", "build requirement")],
        }
        for url, wheel in sorted(wheels.items())
    ]
