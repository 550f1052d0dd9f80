"""Installs a locked target in a scratch prefix, and runs `verify`'s checks there."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lockgen.base.errors import Problem, SystemFault
from lockgen.base.files import write_atomically
from lockgen.base.secrets import secret_values
from lockgen.host.probe import Host
from lockgen.install.trials import install_trial
from lockgen.lock.model import Lock, LockedTarget
from lockgen.prefix.claims import modified_ns
from lockgen.prefix.installed import distribution_folders, distribution_name
from lockgen.prefix.inventory import Inventory, take_inventory
from lockgen.prefix.pruning import limit_trial_files
from lockgen.prefix.result import Result
from lockgen.prefix.runner import Runner
from lockgen.prefix.scratch import scratch_folder
from lockgen.prefix.sync import Policy
from lockgen.project.opened import OpenedLock, with_build_hashes
from lockgen.prove.evidence import CheckFailure, FailureReader
from lockgen.prove.observer import Observer
from lockgen.prove.project_copy import ProjectCopy, project_root
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec
from lockgen.verify.running import Step, check_steps, check_variables

# The key of a step's failure, where the step is not a check of many names.
WHOLE_STEP = ""
MORE_TIME = "if it is only slow, raise prove-seconds in your settings, or LOCKGEN_PROVE_SECONDS"
# More checks than this at once could use up the memory, since each may import TensorFlow.
_MOST_AT_ONCE = 4


class Checked(NamedTuple):
    """The outcome of one of `verify`'s steps."""

    step: str
    subject: str | None
    is_import: bool
    results: tuple[Result, ...]
    # By the name that is missing, or under WHOLE_STEP.
    failures: Mapping[str, CheckFailure]
    # The distributions that the check itself put into the prefix.
    installed: tuple[str, ...] = ()
    # The check left files in the project's copy, which a later check may read.
    has_results: bool = False
    # If the check runs pytest, some of the tests that failed.
    failed_tests: tuple[str, ...] = ()
    # The installed files that the check changed or deleted.
    edited: tuple[str, ...] = ()

    def require_available(self) -> None:
        """Raise SystemFault if the network, the disk, a kill or the clock kept the check from giving an answer."""
        for failure in self.failures.values():
            result = failure.result
            if failure.interference:
                hint = MORE_TIME if result.timed_out else "run the command again once that is put right"
                message = f"{result.check} gave no answer, because {failure.interference}"
                raise SystemFault([Problem(message, (result.summary, *result.details[-5:]), (hint,))])


@dataclass
class TrialEnvironment:
    """A locked target in a scratch prefix. It is valid until its checker installs another one."""

    spec: Spec
    locked: LockedTarget
    inventory: Inventory
    host: Host
    copy: ProjectCopy | None
    observer: Observer

    @cached_property
    def steps(self) -> list[Step]:
        """The steps that apply to this target."""
        place = self.copy.into_copy if self.copy else str
        return check_steps(self.locked, self.inventory, self.spec, self.host, skip_gpu=self._skips_gpu, place=place)

    def run(
        self, step: Step, timeout: float, while_waiting: Callable[[], None] = lambda: None, *, tests: Sequence[str] = ()
    ) -> Checked:
        """Run one step. If it is a suite under pytest, `tests` may name the only ones to run."""
        prefix = self.inventory.prefix
        before = set(distribution_folders(prefix))
        is_own = step.defined_at is not None
        variables = self.observer.prepare(prefix, self._variables, tests) if is_own else self._variables
        results = tuple(step.run(Runner(prefix, variables, timeout, while_waiting=while_waiting)))
        outside = self.observer.outside_program() if is_own else None
        if outside:
            results = tuple(replace(result, outside_program=outside) for result in results)
        if self.copy:
            results = tuple(result.reworded(self.copy.out_of_copy) for result in results)
        has_results = bool(self.copy and is_own and self.copy.has_new_results())
        installed = sorted(map(distribution_name, set(distribution_folders(prefix)) - before))
        failures = self._failures(step, results)
        failed_tests = self.observer.failed_tests() if is_own else ()
        return Checked(
            step.name, step.subject, step.is_import, results, failures, tuple(installed), has_results, failed_tests
        )

    def _run_watching_files(self, step: Step, timeout: float) -> Checked:
        """Run one of the spec's own checks, and find out whether it changes the installed packages."""
        prefix = self.inventory.prefix
        files = [path for package in self.inventory.packages for path in package.files if not path.endswith(".pyc")]
        before = [modified_ns(f"{prefix}/{path}") for path in files]
        checked = self.run(step, timeout)
        edited = (path for path, then in zip(files, before, strict=True) if then != modified_ns(f"{prefix}/{path}"))
        return checked._replace(edited=tuple(edited))

    def run_all(self, steps: Sequence[Step], timeout: float, announce: Callable[[str], None]) -> Generator[Checked]:
        """Yield the steps' outcomes in order. Closing the iterator ends the steps that are still running.

        The shipped steps run side by side. The spec's own run one after another, since they may share files.
        """
        is_closed = threading.Event()

        def stop_if_closed() -> None:
            if is_closed.is_set():
                raise CancelledError

        threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE))
        shipped = [step for step in steps if step.defined_at is None]
        running = {step.name: threads.submit(self.run, step, timeout, stop_if_closed) for step in shipped}
        try:
            for step in steps:
                announce(step.doing)
                yield running[step.name].result() if step.name in running else self._run_watching_files(step, timeout)
        finally:
            is_closed.set()
            threads.shutdown(cancel_futures=True)

    @property
    def _skips_gpu(self) -> bool:
        return self.host.cuda is None and self.locked.target.cuda is not None

    @cached_property
    def _variables(self) -> dict[str, str]:
        variables = check_variables(self.locked, self.inventory.prefix, skip_gpu=self._skips_gpu)
        if self.copy:
            for name in {"PWD", *self.locked.env}.intersection(variables):
                variables[name] = os.pathsep.join(map(self.copy.into_copy, variables[name].split(os.pathsep)))
        # Without bytecode, every trial would compile all that it imports.
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        # Bytecode outside the prefix would outlive its source, and could be taken for another version's.
        variables.pop("PYTHONPYCACHEPREFIX", None)
        # JAX hides its own frames by default, and they say which package a failure is about.
        return {**variables, "JAX_TRACEBACK_FILTERING": "off"}

    @cached_property
    def _reader(self) -> FailureReader:
        return FailureReader(self.locked, self.inventory, self.spec.folder, secret_values(os.environ))

    def _failures(self, step: Step, results: Sequence[Result]) -> dict[str, CheckFailure]:
        failures = {}
        for result in results:
            for name, traceback in result.tracebacks.items():
                failures[name] = self._reader.read(replace(result, output=traceback))
            if result.status == "failed" and WHOLE_STEP not in failures:
                failures[WHOLE_STEP] = self._reader.read(result, step.subject, step.defined_at)
        return failures


class Checker(contextlib.ExitStack):
    """Installs one locked target after another. Its scratch prefixes are deleted when it is closed."""

    def __init__(self, host: Host, *, offline: bool = False, progress: Callable[[str], None] = lambda text: None):
        super().__init__()
        self.callback(limit_trial_files)
        self.host, self.progress, self._offline = host, progress, offline
        # There is one for each Python, since changing that would replace every package.
        self._prefixes: dict[str, Path] = {}
        self._copy: ProjectCopy | None = None

    def install(
        self, spec: Spec, locked: LockedTarget, *, quietly: bool = False, strictly: bool = False
    ) -> TrialEnvironment:
        """Make a scratch prefix hold exactly this target. `strictly` also finds the files that a check has edited."""
        minor = minor_of(locked.python or "")
        policy = Policy(hashing=strictly and minor in self._prefixes)
        if minor not in self._prefixes:
            self._prefixes[minor] = self.enter_context(scratch_folder())
        prefix = self._prefixes[minor]
        copy = self._fresh_copy(spec, locked)
        packages = []
        for package in locked.packages:
            if copy and package.editable:
                package = replace(package, url=copy.into_copy(str((spec.folder / package.url).resolve())))
            packages.append(package)
        in_copy = replace(locked, packages=tuple(packages))
        lock = with_build_hashes(Lock(spec.name, spec.path.name, spec.channels, (in_copy,)), spec.folder)

        def show(stage: str, done: int, total: int, detail: str = "") -> None:
            if not quietly:
                self.progress(f"installing {locked.target.name} in a scratch folder ({stage}: {done} of {total})")

        opened = OpenedLock(lock, spec.lock_path, spec)
        changes = install_trial(opened, lock.targets[0], prefix, offline=self._offline, progress=show, policy=policy)
        if copy and any(package.editable for package in changes.added):
            copy.keep_changes()
        return TrialEnvironment(spec, locked, take_inventory(prefix), self.host, copy, self._observer)

    @cached_property
    def _observer(self) -> Observer:
        return Observer(self.enter_context(scratch_folder()))

    def _fresh_copy(self, spec: Spec, locked: LockedTarget) -> ProjectCopy | None:
        """Return the copy of the project as it first was, or None if none of the project's code is to be run."""
        checks = [check for wanted in spec.targets for check in wanted.checks]
        folders = [spec.folder / package.url for package in locked.packages if package.editable]
        folders += [Path(check.origin.file).parent for check in checks if check.command]
        if self._copy:
            self._copy.restore()
        elif folders:
            self.progress("copying the project")
            shared = {Path(os.path.normpath(spec.folder.resolve() / path)) for check in checks for path in check.shared}
            self._copy = ProjectCopy(set(map(project_root, folders)), shared, self.enter_context(scratch_folder()))
            if spec.pyproject is not None:
                write_atomically({self._copy.path_of(spec.path.resolve()): spec.pyproject.encode()}, durable=False)
                self._copy.keep_changes()
        return self._copy
