"""lockgen: one spec, one joint conda and PyPI solve, one lock for every target.

spec = lockgen.load_spec("environments/trax.toml")
lockgen.write_lock(lockgen.solve(spec).lock, spec.lock_path)
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lockgen.base.errors import CheckError as CheckError
    from lockgen.base.errors import InputError as InputError
    from lockgen.base.errors import LockgenError as LockgenError
    from lockgen.base.errors import NoSolutionError as NoSolutionError
    from lockgen.base.errors import SystemFault as SystemFault
    from lockgen.lock.model import Lock as Lock
    from lockgen.lock.model import LockedPackage as LockedPackage
    from lockgen.lock.model import LockedTarget as LockedTarget
    from lockgen.lock.read import read_lock as read_lock
    from lockgen.lock.write import write_lock as write_lock
    from lockgen.solver.explain.outcome import Resolution as Resolution
    from lockgen.solving import solve as solve
    from lockgen.spec.load import load_spec as load_spec
    from lockgen.spec.model import Spec as Spec
    from lockgen.spec.targets import Target as Target

# Imported on first use, so that a command pays only for what it needs.
_HOMES = {
    **dict.fromkeys(("CheckError", "InputError", "LockgenError", "NoSolutionError", "SystemFault"), "base.errors"),
    **dict.fromkeys(("Lock", "LockedPackage", "LockedTarget"), "lock.model"),
    "solve": "solving",
    "Resolution": "solver.explain.outcome",
    "read_lock": "lock.read",
    "write_lock": "lock.write",
    "load_spec": "spec.load",
    "Spec": "spec.model",
    "Target": "spec.targets",
}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'lockgen' has no attribute {name!r}")
        return getattr(import_module(f"lockgen.{_HOMES[name]}"), name)
