"""Checks that JAX compiles and runs an operation, on the backend that the target promises."""

from __future__ import annotations

from dataclasses import replace

from lockgen.host.probe import Host
from lockgen.lock.model import LockedTarget
from lockgen.prefix.result import Result
from lockgen.prefix.runner import ANSWER, Runner

_WRONG_BACKEND = "lockgen-backend: "
# It has to run on old JAX and on Python 3.8. Its argument is the promised backend, or empty.
_PROGRAM = f"""
import sys
import jax
import jax.numpy as jnp

promised = sys.argv[1]
result = jax.jit(jax.grad(lambda x: (x @ x).sum()))(jnp.ones((8, 8)))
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


def promised_backend(locked: LockedTarget) -> str | None:
    """JAX's name for the GPU backend that this target must use."""
    return "cuda" if locked.target.promises_cuda else "METAL" if locked.provider("jax-metal") else None


def check_jax(locked: LockedTarget, runner: Runner, host: Host, *, skip_gpu: bool) -> list[Result]:
    """One result for whether JAX runs and, where a GPU is promised, one for whether it runs there."""
    promised = promised_backend(locked)
    outcome = runner.python(_PROGRAM, "" if skip_gpu else promised or "")
    if actual := outcome.answer(_WRONG_BACKEND):
        said = "\n".join(line for line in outcome.output.splitlines() if _WRONG_BACKEND not in line)
        failure = f"JAX runs on {actual}, but {locked.target.name} promises {promised}"
        cause = "run `lockgen doctor` on the spec to find out why"
        if promised == "cuda" and host.cuda is None:
            cause = "this machine has no NVIDIA driver; to check everything else, pass --skip-gpu"
        gpu = replace(replace(outcome, failure=failure, output=said).result("gpu", ""), hints=(cause,))
        return [Result("jax", "passed", f"ran a jitted gradient on {actual}"), gpu]
    if outcome.failure is None and outcome.answer(ANSWER) is None:
        outcome = replace(outcome, failure="ended before it gave a result")
    ran = outcome.result("jax", outcome.answer(ANSWER) or "")
    if promised is None:
        return [ran]
    if skip_gpu or outcome.failure:
        return [ran, Result("gpu", "skipped", f"{promised} is promised, and was not checked")]
    return [ran, Result("gpu", "passed", f"JAX uses {promised}, as promised")]
