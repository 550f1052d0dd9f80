"""This module turns a locked recipe into a conda package that is checked, tested and stored in the cache."""

from __future__ import annotations

import contextlib
import json
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lockgen.base.errors import CheckError, Problem, SystemFault
from lockgen.base.files import digest_of
from lockgen.base.locations import local_path
from lockgen.base.process import run_process
from lockgen.base.progress import Progress
from lockgen.base.secrets import PROXY_VARIABLES, variables_without_secrets
from lockgen.base.settings import certificate_variables
from lockgen.base.wording import counted
from lockgen.build import cache, inspection, testing
from lockgen.build.cache import Built
from lockgen.build.channel import write_channel
from lockgen.build.log import BuildLog
from lockgen.build.machines import can_build, cannot_build_error, job_limit
from lockgen.build.pins import Requirements
from lockgen.build.staging import Staging
from lockgen.build.workdir import activation_package, channel_options, work_folder
from lockgen.host.probe import Host, probe_host
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.net.cache import cache_folder
from lockgen.prefix.claims import Artifact, site_packages_of
from lockgen.prefix.conda_packages import unpack, unpacked_folder
from lockgen.prefix.emulator import fetch_emulator
from lockgen.prefix.store import Store, cache_entry
from lockgen.prefix.wheels import install_wheels, into_foreign
from lockgen.project.opened import OpenedLock
from lockgen.recipe.build_inputs import built_against, runtime_dependencies, wheels_for_build
from lockgen.recipe.written import GIGABYTES_PER_JOB
from lockgen.sources.conda.names import channel_url
from lockgen.sources.conda.plain_solve import solve_specs
from lockgen.spec.targets import Target, numbers


class RecipeBuilder:
    """This class builds the recipes of one locked target, whose lock must have been through `with_build_keys`.

    `prepare` fetches the locked packages that a build needs, and calls this builder again for those that are recipes.
    """

    def __init__(
        self,
        opened: OpenedLock,
        locked: LockedTarget,
        store: Store,
        prepare: Callable[[Sequence[LockedPackage]], list[Artifact]],
        *,
        offline: bool,
        progress: Progress,
    ) -> None:
        self._opened, self._locked, self._store, self._prepare = opened, locked, store, prepare
        self._offline, self._progress = offline, progress
        self._under_way: set[str] = set()

    def package(self, package: LockedPackage) -> Built:
        """Return the built package, from the cache or from a new build, after checking it against the lock."""
        built = cache.find(package) or self._build_with_dependencies(package)
        inspection.require_satisfied(built, package, self._locked)
        return built

    def _build_with_dependencies(self, package: LockedPackage) -> Built:
        """Check that this machine can build the recipe, prepare all that it needs, and build it."""
        locked, host = self._locked, probe_host()
        if not can_build(locked, host):
            raise cannot_build_error(package, locked, host)
        staging = Staging.of(package, locked, self._opened.folder)
        if staging.skips(host.platform):
            raise cannot_build_error(package, locked, host, crosses=False)
        if self._offline and not all(map(local_path, self._channels())):
            raise SystemFault(
                f"{package.name} {package.version} is not built yet, and its toolchain must be fetched",
                hint="run once without --offline",
            )
        if package.name in self._under_way:
            raise CheckError(f"{package.name} cannot be built: its recipe and another each need the other to build")
        self._under_way.add(package.name)
        try:
            inputs = [
                self.package(dependency) for dependency in built_against(package, locked).values() if dependency.recipe
            ]
            # Of two recipes that need each other only to run, the first is tested without the second.
            needed = [
                dependency
                for dependency in runtime_dependencies(package, locked)
                if dependency.name not in self._under_way
            ]
            runtime = self._prepare(needed)
            with cache.exclusively(package):
                return cache.find(package) or self._build(staging, inputs, runtime, host)
        finally:
            self._under_way.remove(package.name)

    def _channels(self) -> list[str]:
        return [channel_url(channel, self._opened.folder) for channel in self._opened.lock.channels]

    def _build(self, staging: Staging, inputs: list[Built], runtime: list[Artifact], host: Host) -> Built:
        """Compile, inspect and test a recipe, and store the result in the cache.

        `inputs` are the built recipes that it is compiled against, and `runtime` is what its tests need.
        """
        package, locked = staging.package, self._locked
        jobs = job_limit(staging.written.gigabytes_per_job if staging.written else GIGABYTES_PER_JOB)
        stage = f"building {package.name} {package.version} for {locked.target.name} with {counted(jobs, 'job')}"
        if staging.written and staging.written.notice:
            self._progress(f"{package.name}: {staging.written.notice}", 1, 1)
        log = BuildLog(cache.log_path(package), lambda detail: self._progress(stage, 0, 1, detail))
        with contextlib.closing(log.file), work_folder() as work:
            if host.platform == locked.target.platform:
                self._unpack_wheels(package, work / "wheels")
            log.begin("fetching the toolchain and running the recipe")
            file = self._compile(staging, inputs, work, log, host, jobs)
            artifact = Artifact(package, file, digest_of(file), unpack(package, file, site_packages_of(locked)))
            built = inspection.describe(artifact, unpacked_folder(file), locked)
            inspection.require_satisfied(built, package, locked)
            self._test(artifact, runtime, work, log, host)
            details = {"built_on": host.platform, "jobs": jobs, **inspection.toolchain(unpacked_folder(file))}
            built = cache.store(package, built, details)
        self._progress(stage, 1, 1)
        return built

    def _unpack_wheels(self, package: LockedPackage, folder: Path) -> None:
        """Unpack the wheels that the build imports into `folder`, which activation.sh puts on Python's path."""
        needed = wheels_for_build(package, self._locked)
        wheels = self._prepare([dependency for dependency in needed if dependency.manager == "pip"])
        if wheels:
            failure = Problem(f"the wheels that {package.name} is built against cannot be unpacked")
            install_wheels(
                [(wheel.file, wheel.sha256) for wheel in wheels], into_foreign(folder, self._locked), failure
            )

    def _compile(self, staging: Staging, inputs: list[Built], work: Path, log: BuildLog, host: Host, jobs: int) -> Path:
        """Run rattler-build in a process of its own, and return the package file that it wrote."""
        package, target = staging.package, self._locked.target
        own = [("noarch", activation_package(work, target)), *((built.subdir, built.file) for built in inputs)]
        write_channel(work / "channel", own)
        channels, credentials = channel_options(self._channels(), work)
        recipe, requirements = staging.write(work, self._store, host.platform)
        if staging.pinned.caps and self._unmet_requirements(requirements, work / "channel", host):
            log.file.write(b"the channels lack the build tools of the source's day, so the newest are used\n")
            for folder in ("recipe", "sources"):
                shutil.rmtree(work / folder)
            staging = replace(staging, pinned=replace(staging.pinned, caps={}))
            recipe, requirements = staging.write(work, self._store, host.platform)
        options = {
            "recipes": [str(recipe)],
            "output_dir": str(work / "out"),
            "build_platform": host.platform,
            "target_platform": target.platform,
            "channel": [(work / "channel").as_uri(), *channels],
            "auth_file": str(credentials),
            "variant_overrides": staging.context.variants,
            "ignore_recipe_variants": True,
            "package_format": "conda",
            "no_build_id": True,
            "keep_build": True,
            "test": "skip",
        }
        glibc = max(filter(None, (host.glibc, target.glibc)), key=numbers, default="")
        toolchains = cache_folder("toolchains")
        variables = {
            **variables_without_secrets(keep=PROXY_VARIABLES),
            **certificate_variables(),
            "CPU_COUNT": str(jobs),
            "RATTLER_CACHE_DIR": str(toolchains),
            "CONDA_OVERRIDE_CUDA": target.cuda or "",
            **({"CONDA_OVERRIDE_GLIBC": glibc} if glibc else {}),
        }
        script_log = work / "out/bld" / f"rattler-build_{package.name}" / "work/conda_build.log"
        with (work / "output").open("w+b") as output_file, contextlib.ExitStack() as fetching:
            # Two builds that fill rattler's cache at once break each other, so they take turns until the script runs.
            fetching.enter_context(cache_entry(toolchains))

            def follow() -> None:
                if script_log.exists():
                    fetching.close()
                log.follow(script_log)

            command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), json.dumps(options)]
            status = run_process(
                command, folder=work, variables=variables, log=output_file, contained=True, while_waiting=follow
            ).returncode
            log.follow(script_log)
            output_file.seek(0)
            # The rest of the output points into a folder that is about to be deleted.
            output = output_file.read().partition(b"  Work directory:")[0].rstrip()
        log.file.write(output + b"\n")
        if b"Failed to resolve dependencies" in output:
            log.file.writelines(
                f"{line}\n".encode() for line in self._unmet_requirements(requirements, work / "channel", host)
            )
        file = next((work / "out").glob(f"*/{package.file_name}"), None)
        if status or file is None:
            raise log.failure(f"{package.name} {package.version} cannot be built for {target.name}", status)
        return file

    def _unmet_requirements(self, requirements: Requirements, channel: Path, host: Host) -> list[str]:
        """Return why the build or host requirements cannot be solved, which rattler-build does not say."""
        here = Target(host.platform, host.platform, glibc=host.glibc, macos=host.macos)
        channels = [channel.as_uri(), *self._channels()]
        reasons = []
        for specs, target in ((requirements.build, here), (requirements.host, self._locked.target)):
            outcome = solve_specs(specs, target, channels)
            if isinstance(outcome, str):
                reasons.append(f"for {target.platform}: {outcome}")
        return reasons

    def _test(self, built: Artifact, runtime: list[Artifact], work: Path, log: BuildLog, host: Host) -> None:
        """Install the built package among the locked ones, and run the recipe's tests, under qemu if it was
        cross-built.
        """
        package, locked, prefix = built.package, self._locked, work / "test"
        cross = host.platform != locked.target.platform
        tests = testing.tests_of(unpacked_folder(built.file))
        if specs := [spec for test in tests for spec in test.requirements]:
            present = [package, *(artifact.package for artifact in runtime)]
            runtime = [*runtime, *self._prepare(testing.extra_packages(specs, present, locked, self._channels()))]
        testing.assemble([*runtime, built], prefix, locked, foreign=cross)
        inspection.require_own_architecture(prefix, package, locked)
        emulator = None
        if cross and tests:
            emulator = fetch_emulator(locked.target, host, offline=self._offline, progress=self._progress)
        variables = testing.variables_for(prefix, locked, emulator)
        empty = work / "empty"
        empty.mkdir()
        for test in tests:
            log.begin(f"{test.name}{' under qemu' if cross else ''}")
            folder = prefix / test.folder if test.folder and (prefix / test.folder).is_dir() else empty
            # The test is started through env, so that a missing program is a failed test and not an exception.
            test_variables = {**variables, **dict(test.variables)}
            done = run_process(
                ["env", *test.command], folder=folder, variables=test_variables, log=log.file, contained=True
            )
            if done.returncode:
                message = f"{package.name} {package.version} was built, but failed its {test.name}"
                raise log.failure(message, done.returncode)
