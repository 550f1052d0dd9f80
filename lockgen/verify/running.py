"""The checks that run in a prefix: Python, imports, JAX, smoke programs, and the spec's `[verify]` commands."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lockgen.base.names import MAIN_GROUP, name_in
from lockgen.base.secrets import is_secret_variable, variables_without_secrets
from lockgen.base.variables import expanded_names, referenced_names
from lockgen.base.wording import counted, listed
from lockgen.host.probe import Host
from lockgen.host.resources import read_system_file
from lockgen.install.environment import Environment
from lockgen.lock.model import LockedTarget
from lockgen.prefix.activation import activated_environment
from lockgen.prefix.inventory import Distribution, Inventory
from lockgen.prefix.programs import find_program, outside_python
from lockgen.prefix.result import Result
from lockgen.prefix.runner import ANSWER, NotRunnable, Runner
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Check, Spec
from lockgen.spec.rules.book import allows_cpu_build
from lockgen.spec.rules.model import matches_any
from lockgen.verify.names import missing_names, scan_with
from lockgen.verify.smoke import SmokeProgram, smoke_programs

# From the caller's shell, these could stand in for a missing package or switch off a check's assertions.
_NOT_INHERITED = ("PYTHONPATH", "PYTHONOPTIMIZE", "PYTHONINSPECT")
_DEFAULT_VARIABLES = {
    "PYTHONNOUSERSITE": "1",
    "PYTHONFAULTHANDLER": "1",
    "PYTHONUNBUFFERED": "1",
    # Otherwise JAX and TensorFlow take most of a GPU's memory, which someone else may be using.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
}
_DESCRIBE = f"import platform, ssl; print('{ANSWER}' + platform.python_version(), platform.machine())"
_IMPORT = f"import importlib, sys\nfor name in sys.argv[1:]: importlib.import_module(name)\nprint('{ANSWER}done')"
# Careless wheels install these at the top level.
_STRAYS = {"benchmarks", "build", "conftest", "doc", "docs", "examples", "scripts", "setup", "test", "tests", "tools"}
_WRONG_BACKEND = "lockgen-backend: "
# It has to run on old JAX and on Python 3.8. Its argument is the promised backend, or empty.
_JAX_PROGRAM = f"""
import sys
import jax
import jax.numpy as jnp

promised = sys.argv[1]

def loss(x):
    # Only a convolution loads cuDNN. This one changes nothing.
    if promised == "cuda":
        x = jax.lax.conv(x[None, None], jnp.pad(jnp.ones((1, 1)), 1)[None, None], (1, 1), "SAME")[0, 0]
    return (x @ x).sum()

result = jax.jit(jax.grad(loss))(jnp.ones((8, 8)))
assert result.tolist() == [[16.0] * 8] * 8, "a jitted gradient came out as %s" % result
(device,) = result.devices() if hasattr(result, "devices") else jax.devices()[:1]
if promised and device.platform.lower() not in (promised.lower(), promised.replace("cuda", "gpu")):
    print({_WRONG_BACKEND!r} + device.platform, flush=True)
    try:
        jax.devices(promised)
    except RuntimeError as error:
        sys.exit(str(error))
    sys.exit(1)
kind = "" if device.device_kind == device.platform else " (%s)" % device.device_kind
print({ANSWER!r} + "jax %s ran a jitted gradient on %s%s" % (jax.__version__, device.platform, kind))
"""
# Each fails unless a convolution runs on the GPU. CuPy has no cuDNN, so it loads cuBLAS and its compiler instead.
_GPU_PROGRAMS = {
    "torch": """
import torch
assert torch.cuda.is_available(), "PyTorch finds no GPU"
ones = torch.ones(1, 1, 3, 3, device="cuda")
assert torch.nn.functional.conv2d(ones, ones).item() == 9
""",
    "tensorflow": """
import tensorflow as tf
assert tf.config.list_physical_devices("GPU"), "TensorFlow finds no GPU"
with tf.device("/GPU:0"):
    assert tf.reduce_sum(tf.nn.conv2d(tf.ones((1, 3, 3, 1)), tf.ones((3, 3, 1, 1)), 1, "VALID")) == 9
""",
    "cupy": """
import cupy
ones = cupy.ones((3, 3))
assert (ones @ ones).sum() == 27 and cupy.convolve(ones[0], ones[0], "valid")[0] == 3
""",
}
# Plain `python -c` keeps no source, which tracebacks want, and which chex, numba and TensorFlow read through inspect.
_WITH_SOURCE = """
def __lockgen_compile():
    import linecache, sys, traceback
    source, name = sys.argv.pop(), sys.argv.pop()
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    sys.excepthook = lambda kind, error, frames: traceback.print_exception(kind, error, frames.tb_next)
    return compile(source, name, "exec")
exec(__lockgen_compile())
"""


class Step(NamedTuple):
    """A check that has not run yet."""

    name: str
    doing: str
    run: Callable[[Runner], list[Result]]
    # The distribution that it is about, if any.
    subject: str | None = None
    # It can only warn.
    advisory: bool = False
    # It only imports its subject.
    is_import: bool = False
    # For one of the spec's own checks, the file name and the line that define it.
    defined_at: str | None = None


def running_checks(
    environment: Environment,
    inventory: Inventory,
    runner: Runner,
    host: Host,
    repair: str,
    *,
    skip_gpu: bool,
    skip: Sequence[str],
    announce: Callable[[str], None],
) -> Iterator[Result]:
    """Run every check on an installed environment. `repair` is the hint for a damaged prefix."""
    locked, spec = environment.locked, environment.opened.spec
    if locked.python:
        yield (python := check_python(locked, runner, repair))
        if python.status == "failed":
            yield Result("the rest", "skipped", "it needs Python")
            return
    for step in check_steps(locked, inventory, spec, host, skip_gpu=skip_gpu):
        if left_out := skipped(step.name, skip):
            yield left_out
        else:
            announce(step.doing)
            yield from step.run(runner)
    if spec is None:
        yield Result("[verify]", "skipped", "the spec, which holds these checks, is not beside the lock")


def skipped(check: str, patterns: Sequence[str]) -> Result | None:
    """Return the result of a check that `--skip` leaves out, or None if it does not."""
    return Result(check, "skipped", "--skip names it") if matches_any(check, patterns) else None


def check_steps(
    locked: LockedTarget,
    inventory: Inventory,
    spec: Spec | None,
    host: Host,
    *,
    skip_gpu: bool,
    place: Callable[[str], str] = str,
) -> list[Step]:
    """List the steps that apply to a target: imports, JAX, smoke programs and the spec's own checks, in that order.

    `place` turns an absolute path in the project into the one that the checks are to use.
    """
    named = {distribution.name: distribution for distribution in named_distributions(locked, inventory)}
    found = [
        Step(f"import {name}", f"importing {name}", partial(check_import, distribution, locked), name, is_import=True)
        for name, distribution in named.items()
    ]
    if locked.provider("jax") or locked.conda_package("jax"):
        found.append(Step("jax", "running JAX", partial(check_jax, locked, host, skip_gpu), "jax"))
    for name in gpu_frameworks(locked, spec):
        found.append(Step(f"gpu {name}", f"running {name} on the GPU", partial(check_gpu, name, host, skip_gpu)))
    installed = {distribution.name: distribution.version for distribution in inventory.distributions}
    for program in smoke_programs().values():
        if program.suits(installed) and (program.package in named or not program.named):
            name = program.package
            run = partial(check_smoke, program, name in named)
            found.append(
                Step(f"smoke {name}", f"running the smoke program of {name}", run, name, advisory=name not in named)
            )
    if spec:
        for check in spec.select([locked.target.name])[0].checks:
            file = Path(check.origin.file)
            if check.imports:
                run = partial(check_names, check, Path(place(str((spec.folder / check.imports).resolve()))))
            else:
                moved = replace(check, command=tuple(map(place, check.command)))
                run = partial(run_check, moved, Path(place(str(file.parent.resolve()))))
            origin = str(replace(check.origin, file=file.name))
            found.append(Step(f"verify.{check.name}", f"running the check `{check.name}`", run, defined_at=origin))
    return found


def check_variables(locked: LockedTarget, prefix: Path, *, skip_gpu: bool, foreign: bool = False) -> dict[str, str]:
    """Return the variables with which checks run in a prefix. Of the user's secrets, they have those `[env]` names."""
    named = {other for name in expanded_names(locked.env) for other in referenced_names(locked.env[name])}
    inherited = variables_without_secrets(keep=named)
    base = {**_DEFAULT_VARIABLES, **{name: value for name, value in inherited.items() if name not in _NOT_INHERITED}}
    variables = activated_environment(prefix, locked.env, base, run_scripts=not foreign)
    return {**variables, "JAX_PLATFORMS": "cpu"} if skip_gpu else variables


def check_python(locked: LockedTarget, runner: Runner, repair: str) -> Result:
    outcome = runner.python(_DESCRIBE)
    version, _, machine = (outcome.answer(ANSWER) or "unknown unknown").partition(" ")
    expected = (minor_of(locked.python or ""), locked.target.machine)
    if outcome.failure is None and (minor_of(version), machine) != expected:
        summary = f"is {version} on {machine}, but {locked.python} on {locked.target.machine} is locked"
        return Result("python", "failed", summary, hints=(repair,))
    return outcome.result("python", f"{version} on {machine}", [repair])


def named_distributions(locked: LockedTarget, inventory: Inventory) -> list[Distribution]:
    """List the distributions that the spec names or, in another tool's lock, that nothing else depends on."""
    names = set(map(name_in, locked.requested))
    names |= {package.name for package in locked.packages if not names.isdisjoint(package.stands_for)}
    conda_names = set(map(name_in, locked.requested_conda))
    if not locked.target.glibc and not locked.target.macos:
        needed = {name for package in locked.packages for name in package.dependencies}
        names = conda_names = {package.name for package in locked.packages} - needed
    return [
        distribution
        for distribution in inventory.distributions
        if distribution.name in names
        or (distribution.owner.manager == "conda" and distribution.owner.name in conda_names)
    ]


def check_import(distribution: Distribution, locked: LockedTarget, runner: Runner) -> list[Result]:
    check, start = f"import {distribution.name}", distribution.site + "/"
    paths = [path.removeprefix(start) for path in distribution.owner.files if path.startswith(start)]
    provider = locked.provider(distribution.name)
    # From a pack, an editable project is installed whole.
    if provider and provider.editable and any(path.endswith(".pth") for path in paths):
        paths = _editable_sources(distribution.name, runner.prefix / distribution.site, paths)
    modules = modules_in(distribution.name, paths)
    if not modules:
        return [Result(check, "skipped", "it lists no Python module")]
    outcome = runner.python(_IMPORT, *modules)
    if outcome.failure is None and outcome.answer(ANSWER) is None:
        return [Result(check, "failed", "ended the interpreter while it was being imported")]
    return [outcome.result(check, listed(modules))]


def _editable_sources(name: str, site: Path, paths: Iterable[str]) -> list[str]:
    """List an editable project's modules. Its files only point at them: by name, or by a folder in a .pth file."""
    found = []
    for path in paths:
        if path.endswith(".dist-info/top_level.txt"):
            found += [f"{module}.py" for module in read_system_file(site / path).split()]
        elif path.endswith(".pth"):
            for folder in (Path(line) for line in read_system_file(site / path).splitlines() if line.startswith("/")):
                # Packages only: a loose file in a project's root is more likely a script.
                found += [f"{init.parent.name}/__init__.py" for init in folder.glob("*/__init__.py")]
    # Fall back on the project's name, so that one whose source is gone fails rather than being skipped.
    return found if modules_in(name, found) else [f"{name.replace('-', '_')}.py"]


def modules_in(distribution: str, paths: Iterable[str]) -> list[str]:
    """List the modules to import for these files: the outermost ones, or those inside a namespace package."""
    found = set()
    for path in paths:
        if match := re.fullmatch(r"([\w/]+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.so)", path):
            found.add(tuple(match[1].split("/")))
    outermost = [parts for parts in found if not any(parts[:length] in found for length in range(1, len(parts)))]
    names = sorted(".".join(parts) for parts in outermost if all(map(str.isidentifier, parts)))
    namesake = [name for name in names if re.sub(r"[_.]", "-", name.lower()) == distribution]
    # A bundled library, as opposed to an extension module, has a name like libfoo.so.
    public = [
        name for name in names if not re.search(r"(^|\.)_|\.lib\w+$", name) and _STRAYS.isdisjoint(name.split("."))
    ]
    return namesake or public or [name for name in names if re.fullmatch(r"_[^_.]\w*", name)]


def promised_backend(locked: LockedTarget) -> str | None:
    """Return JAX's name for the GPU backend that this target must use."""
    return "cuda" if locked.target.promises_cuda else "METAL" if locked.provider("jax-metal") else None


def check_jax(locked: LockedTarget, host: Host, skip_gpu: bool, runner: Runner) -> list[Result]:
    """Give one result for whether JAX runs and, where a GPU is promised, one for whether it runs there."""
    promised = promised_backend(locked)
    outcome = runner.python(_JAX_PROGRAM, "" if skip_gpu else promised or "")
    if actual := outcome.answer(_WRONG_BACKEND):
        output = "\n".join(line for line in outcome.output.splitlines() if _WRONG_BACKEND not in line)
        failure = f"JAX runs on {actual}, but {locked.target.name} promises {promised}"
        cause = _gpu_hint(host, promised)
        gpu = replace(replace(outcome, failure=failure, output=output).result("gpu", ""), hints=(cause,), on_gpu=True)
        return [Result("jax", "passed", f"ran a jitted gradient on {actual}"), gpu]
    if outcome.failure is None and outcome.answer(ANSWER) is None:
        outcome = replace(outcome, failure="ended before it gave a result")
    ran = outcome.result("jax", outcome.answer(ANSWER) or "")
    if promised is None:
        return [ran]
    if skip_gpu or outcome.failure:
        return [ran, Result("gpu", "skipped", f"{promised} is promised, and was not checked")]
    return [ran, Result("gpu", "passed", f"JAX uses {promised}, as promised")]


def gpu_frameworks(locked: LockedTarget, spec: Spec | None) -> list[str]:
    """List the frameworks besides JAX that must use the GPU, unless the spec has asked for a CPU build."""
    if not locked.target.promises_cuda:
        return []
    named = set(map(name_in, (*locked.requested, *locked.requested_conda)))
    distributions = [name for package in locked.packages for name in package.distributions]
    found = {name: "cupy" for name in distributions if name == "cupy" or name.startswith("cupy-cuda")}
    if "tensorflow" in named:
        found["tensorflow"] = "tensorflow"
    if "torch" in distributions and named.isdisjoint(("pytorch-cpu", "cpuonly")):
        found["torch"] = "torch"
    wanted = {
        framework for name, framework in found.items() if not (spec and allows_cpu_build(spec, name, locked.target))
    }
    return [framework for framework in _GPU_PROGRAMS if framework in wanted]


def check_gpu(framework: str, host: Host, skip_gpu: bool, runner: Runner) -> list[Result]:
    name = f"gpu {framework}"
    if skip_gpu:
        return [Result(name, "skipped", "cuda is promised, and was not checked")]
    outcome = runner.python(_WITH_SOURCE, f"<{name}>", _GPU_PROGRAMS[framework])
    return [replace(outcome.result(name, "ran a convolution on the GPU", [_gpu_hint(host, "cuda")]), on_gpu=True)]


def _gpu_hint(host: Host, promised: str | None) -> str:
    if promised == "cuda" and host.cuda is None:
        return "this machine has no NVIDIA driver; to check everything else, pass --skip-gpu"
    return "run `lockgen doctor` on the spec to find out why"


def check_smoke(program: SmokeProgram, is_named: bool, runner: Runner) -> list[Result]:
    """Run a smoke program. A package that the spec does not name may be needed only in part, so it can only warn."""
    name = f"smoke {program.package}"
    outcome = runner.python(_WITH_SOURCE, f"<{name}>", program.code)
    result = outcome.result(name, "ran", ["`lockgen solve --prove` on the spec looks for versions that run"])
    if outcome.failure and not is_named:
        warning = f"{program.package}, which the spec does not name, fails its smoke program"
        return [Result(name, "warning", outcome.failure, (": ".join([warning, *result.details[-1:]]),))]
    return [result]


def check_names(check: Check, folder: Path, runner: Runner) -> list[Result]:
    """Look up the names that a folder's code uses. Code that runs may still have a dead branch, so this only warns."""
    name, scan = f"verify.{check.name}", scan_with(runner, folder)
    main_files = [file for file in scan.imports if scan.group_of(file) == MAIN_GROUP]
    unread = tuple(f"{file} ({scan.unreadable[file]})" for file in main_files if file in scan.unreadable)
    if len(unread) == len(main_files):
        return [Result(name, "skipped", "there is no code that it can read", unread=unread or ("any code",))]
    missing = missing_names(runner, scan)
    if not missing and unread:
        return [Result(name, "warning", f"{counted(len(unread), 'file')} cannot be read", unread, unread=unread)]
    if not missing:
        return [Result(name, "passed", "every name that the code uses exists")]
    tracebacks = {
        each.name: each.traceback or f'  File "{folder.resolve() / each.file}", line {each.line}\n{each.error}'
        for each in missing
    }
    summary, timed_out = f"{counted(len(missing), 'name')} cannot be used", any(each.timed_out for each in missing)
    return [
        Result(
            name,
            "warning",
            summary,
            tuple(map(str, missing)),
            timed_out=timed_out,
            unread=unread,
            tracebacks=tracebacks,
        )
    ]


def run_check(check: Check, spec_folder: Path, runner: Runner) -> list[Result]:
    """Run one of the spec's own commands. One that runs on a Python from outside the environment cannot pass."""
    name, command = f"verify.{check.name}", check.command
    if len(command) == 3 and command[:2] == ("python", "-c"):
        command = ("python", "-c", _WITH_SOURCE, f"<{name}>", command[2])
    try:
        outcome = runner.run(command, spec_folder)
    except NotRunnable as reason:
        return [Result(name, "skipped", str(reason))]
    result = outcome.result(name, "exited with 0", [f"this check is at {check.origin}"])
    for secret in sorted(os.environ.keys() - runner.variables.keys()):
        if outcome.failure and secret in outcome.output and is_secret_variable(secret, os.environ[secret]):
            hint = f'a check gets no secret unless [env] names it: add {secret} = {{ expand = "${{{secret}}}" }} there'
            result = replace(result, hints=(*result.hints, hint), lacks_secret=True)
    if outside := outside_python(command[0], runner.prefix, runner.variables, spec_folder):
        result = replace(result, details=(*result.details, f"{name}: {outside}"), outside_program=str(outside.program))
        return [result if outcome.failure else replace(result, status="warning")]
    program = find_program(command[0], runner.variables, spec_folder)
    if program and not any(program.is_relative_to(folder) for folder in (runner.prefix, spec_folder)):
        result = replace(result, details=(*result.details, f"{name} runs {program}, which the lock does not hold"))
    return [result]
