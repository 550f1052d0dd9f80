import itertools
import tempfile

import numpy as np
from trax import layers, optimizers
from trax.supervised import training

x = np.random.default_rng(0).normal(size=(64, 4)).astype("float32")
y = x.sum(axis=1, keepdims=True)


def loop_in(folder):
    task = training.TrainTask(
        itertools.repeat((x, y, np.ones_like(y))), layers.L2Loss(), optimizers.Adam(0.1), n_steps_per_checkpoint=5
    )
    return training.Loop(layers.Serial(layers.Dense(4), layers.Relu(), layers.Dense(1)), task, output_dir=folder)


with tempfile.TemporaryDirectory() as folder:
    first = loop_in(folder)
    first.run(5)
    resumed = loop_in(folder)
    assert resumed.step == 5, resumed.step
    np.testing.assert_allclose(resumed.model(x), first.model(x))
    resumed.run(5)
    assert resumed.step == 10, resumed.step
print("resumed at step 5 and trained to step 10")
