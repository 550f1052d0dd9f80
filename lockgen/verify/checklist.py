"""The checks in their order: those that only read a prefix, and those that run it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lockgen.host.probe import Host
from lockgen.install.environment import Environment
from lockgen.prefix.binaries import check_binaries
from lockgen.prefix.inventory import Inventory
from lockgen.prefix.result import Result
from lockgen.prefix.runner import Runner
from lockgen.prefix.state import STATE_FILE, is_complete, read_state
from lockgen.verify.closure import check_lock, check_requirements
from lockgen.verify.contents import check_files, check_packages
from lockgen.verify.imports import check_import, check_python, named_distributions
from lockgen.verify.jax_backend import check_jax
from lockgen.verify.own_checks import run_check


@dataclass(frozen=True)
class Checklist:
    environment: Environment
    inventory: Inventory
    # The hint for a prefix that is damaged.
    repair: str

    def static(self) -> Iterator[Result]:
        locked = self.environment.locked
        lock = self.environment.opened.lock
        # Whole, because what the spec asks for in a group that is not installed is still in the lock.
        yield check_lock(lock, lock.target(locked.target.name) or locked)
        yield self._finished()
        yield check_packages(locked, self.inventory, self.repair)
        yield check_files(self.inventory, self.repair)
        yield check_binaries(locked.target, self.inventory)
        yield check_requirements(locked, self.inventory, self.environment.opened.spec)

    def _finished(self) -> Result:
        prefix = self.environment.prefix
        if not (prefix / STATE_FILE).exists():
            return Result("install", "skipped", "another tool made this environment")
        if is_complete(prefix, self.environment.locked):
            return Result("install", "passed", "finished, from this lock")
        state = read_state(prefix)
        if state.fingerprint is None:
            cause = "the last install did not finish"
        elif state.prefix != str(prefix):
            cause = f"the environment was moved here from {state.prefix}"
        else:
            cause = "the lock or the environment has changed since the last install"
        return Result("install", "failed", cause, hints=(self.repair,))

    def running(
        self, runner: Runner, host: Host, *, skip_gpu: bool, announce: Callable[[str], None]
    ) -> Iterator[Result]:
        locked, spec = self.environment.locked, self.environment.opened.spec
        if locked.python:
            yield (python := check_python(locked, runner, self.repair))
            if python.status == "failed":
                yield Result("the rest", "skipped", "it needs Python")
                return
            for distribution in named_distributions(locked, self.inventory):
                announce(f"importing {distribution.name}")
                yield check_import(distribution, locked, runner)
            if locked.provider("jax") or locked.conda_package("jax"):
                announce("running JAX")
                yield from check_jax(locked, runner, host, skip_gpu=skip_gpu)
        if spec is None:
            yield Result("[verify]", "skipped", "the spec, which holds these checks, is not beside the lock")
            return
        for check in spec.select([locked.target.name])[0].checks:
            announce(f"running the check {check.name}")
            yield run_check(check, runner, spec.folder.resolve())
