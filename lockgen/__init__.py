"""lockgen solves the conda packages and the wheels of a spec together, into one lock for all its targets.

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

# Each public name is imported from its module on first use, so that a command loads only what it needs.
_MODULES = {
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
__all__ = sorted(_MODULES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'lockgen' has no attribute {name!r}")
        return getattr(import_module(f"lockgen.{_MODULES[name]}"), name)
