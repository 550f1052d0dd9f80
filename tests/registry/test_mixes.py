"""Real mixes of conda's packages and wheels, imported in both orders by a Python that nothing has activated."""

from itertools import permutations
from pathlib import Path

import pytest
from support.installs import printed, python_says, solved
from support.runnable import HOST_PLATFORM

pytestmark = [pytest.mark.registry, pytest.mark.skipif(HOST_PLATFORM != "linux-64", reason="for an x86-64 Linux host")]

MODULES = {"opencv-python-headless": "cv2", "scikit-learn": "sklearn.cluster", "scipy": "scipy.spatial"}
CONDAS_NUMPY = '[conda-dependencies]\nnumpy = "*"\nscipy = "*"\n'


@pytest.mark.parametrize(
    ("wheels", "forced"),
    [
        (["pyarrow"], CONDAS_NUMPY),
        pytest.param(["opencv-python-headless", "scikit-learn", "h5py"], CONDAS_NUMPY, marks=pytest.mark.slow),
        pytest.param(["jax", "tensorflow", "pyarrow"], '[dependencies]\nscipy = "*"\n', marks=pytest.mark.slow),
    ],
    ids=["pyarrow", "vision", "frameworks"],
)
def test_every_pair_imports_in_both_orders(folder, wheels, forced):
    entries = "".join(f'{name} = "*"\n' for name in wheels)
    solved(folder, f'python = "3.11"\n[targets.linux-64]\n{forced}[pypi-dependencies]\n{entries}')
    prefix = Path(printed(folder, "install", "env.toml"))
    for first, second in permutations([MODULES.get(name, name) for name in (*wheels, "scipy")], 2):
        assert python_says(prefix, f"import {first}, {second}; print('both')") == "both", (first, second)
