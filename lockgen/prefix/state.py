"""Reads and writes the state file, in which lockgen records what it has installed in a prefix.

The file is always replaced whole. During an install it has no fingerprint, and lists every path that may be half done.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.files import write_atomically
from lockgen.base.variables import expanded_names
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.prefix.claims import key_of, size_of, stays_inside

FORMAT = 1
# conda takes every .json file in this folder for a package.
STATE_FILE = "conda-meta/lockgen"


@dataclass(frozen=True)
class Receipt:
    """The record that lockgen installed one package in full."""

    # What `identity_of` gave for the locked package.
    identity: str
    # The path of its conda record or of its .dist-info folder.
    record: str
    # A digest of its files' names and sizes.
    signature: str


@dataclass(frozen=True)
class State:
    """The contents of the state file. The defaults describe a prefix that lockgen has never installed into."""

    # Installed files have the prefix's path written into them, so a moved prefix is not a working one.
    prefix: str = ""
    target: str | None = None
    # None stands for all groups.
    groups: tuple[str, ...] | None = None
    # A foreign prefix was laid out for another platform, without running any of its programs.
    foreign: bool = False
    # What `fingerprint_of` gave for the target, or None until its install has finished.
    fingerprint: str | None = None
    receipts: Mapping[str, Receipt] = field(default_factory=dict)
    # The paths that an unfinished install may have left half written.
    pending: tuple[str, ...] = ()
    # The packages that were there before lockgen first came, which it removes or replaces only with consent.
    found: tuple[str, ...] = ()


def identity_of(package: LockedPackage) -> str:
    """Return the hash, or else the URL, that identifies a package. It is installed again when this changes."""
    return package.sha256 or package.md5 or package.url


def fingerprint_of(locked: LockedTarget) -> str:
    """Return a digest of everything that an install puts into a prefix: the packages and the variables."""
    packages = sorted((key_of(package), identity_of(package)) for package in locked.packages)
    parts = [locked.target.platform, packages, sorted(locked.env.items()), *expanded_names(locked.env)]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def is_complete(prefix: Path, locked: LockedTarget) -> bool:
    """Tell whether an install of exactly this target finished here, and no package was uninstalled since."""
    state = read_state(prefix)
    if (state.fingerprint, state.prefix) != (fingerprint_of(locked), str(prefix.resolve())):
        return False
    return all(size_of(prefix, receipt.record) is not None for receipt in state.receipts.values())


def read_state(prefix: Path) -> State:
    """Read the prefix's state file. If it is absent or damaged, return the state of a new prefix."""
    path = prefix / STATE_FILE
    try:
        fields = json.loads(path.read_bytes())
        if fields.pop("format") > FORMAT:
            raise InputError(f"{prefix} was made by a newer lockgen", hint="upgrade lockgen, or delete the environment")
        fields["receipts"] = {key: Receipt(**receipt) for key, receipt in fields["receipts"].items()}
        fields["pending"] = tuple(filter(stays_inside, fields["pending"]))
        fields["groups"] = None if fields["groups"] is None else tuple(fields["groups"])
        fields["found"] = tuple(fields.get("found", ()))
        return State(**fields)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return State()


def write_state(prefix: Path, state: State) -> None:
    """Replace the prefix's state file, and wait until it is on the disk."""
    receipts = {key: asdict(receipt) for key, receipt in state.receipts.items()}
    fields = {"format": FORMAT, **vars(state), "receipts": receipts}
    write_atomically({prefix / STATE_FILE: json.dumps(fields).encode()})
