"""What lockgen has done to a prefix, kept in one file inside it and replaced whole.

While an install is under way the file has no fingerprint, and lists every path that may be half done.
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
    """A package that lockgen installed in full."""

    identity: str
    # Its conda record or its .dist-info folder.
    record: str
    # A digest of its files' names and sizes.
    signature: str


@dataclass(frozen=True)
class State:
    # Installed files have the prefix's path written into them, so a moved prefix is not a working one.
    prefix: str = ""
    target: str | None = None
    # None for all groups.
    groups: tuple[str, ...] | None = None
    foreign: bool = False
    fingerprint: str | None = None
    receipts: Mapping[str, Receipt] = field(default_factory=dict)
    pending: tuple[str, ...] = ()


def identity_of(package: LockedPackage) -> str:
    """What must differ for a package to be installed again."""
    return package.sha256 or package.md5 or package.url


def fingerprint_of(locked: LockedTarget) -> str:
    packages = sorted((key_of(package), identity_of(package)) for package in locked.packages)
    parts = [locked.target.platform, packages, sorted(locked.env.items()), *expanded_names(locked.env)]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def is_complete(prefix: Path, locked: LockedTarget) -> bool:
    """Did an install of exactly these packages finish here, and are they still listed? No file is compared."""
    state = read_state(prefix)
    if (state.fingerprint, state.prefix) != (fingerprint_of(locked), str(prefix.resolve())):
        return False
    return all(size_of(prefix, receipt.record) is not None for receipt in state.receipts.values())


def read_state(prefix: Path) -> State:
    """An absent or damaged file vouches for nothing."""
    path = prefix / STATE_FILE
    try:
        fields = json.loads(path.read_bytes())
        if fields.pop("format") > FORMAT:
            raise InputError(f"{prefix} was made by a newer lockgen", hint="upgrade lockgen, or delete the environment")
        fields["receipts"] = {key: Receipt(**receipt) for key, receipt in fields["receipts"].items()}
        fields["pending"] = tuple(filter(stays_inside, fields["pending"]))
        fields["groups"] = None if fields["groups"] is None else tuple(fields["groups"])
        return State(**fields)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return State()


def write_state(prefix: Path, state: State) -> None:
    receipts = {key: asdict(receipt) for key, receipt in state.receipts.items()}
    write_atomically(
        {prefix / STATE_FILE: json.dumps({"format": FORMAT, **vars(state), "receipts": receipts}).encode()}
    )
