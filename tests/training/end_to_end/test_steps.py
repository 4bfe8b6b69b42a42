import keras
import numpy as np
import tensorflow as tf

from plantkeras.training.end_to_end.steps import StepRunner
from tests.training.end_to_end.toy_model import HEADS, build_toy_model, get_cpu_context, make_dataset, make_vectors


def test_unconnected_weight_gets_a_zero_gradient():
    distributed = get_cpu_context(1)
    with distributed.strategy.scope():
        model = build_toy_model()
        layer = model.layers[-1]
        layer._tracker.unlock()
        unconnected = layer.add_weight((2,), "ones", name="unconnected")
        model.optimizer = keras.optimizers.Adam()
        model.optimizer.build(model.trainable_weights)
    steps, initial_kernel = StepRunner(model, HEADS, distributed), layer.kernel.numpy()
    batch = next(steps.iterate_evaluation_batches(make_dataset(*make_vectors(8), balance=False), 8))

    steps.train_step(batch, tf.constant(0, tf.int64))
    np.testing.assert_array_equal(unconnected, [1, 1])
    assert not np.array_equal(layer.kernel, initial_kernel)
