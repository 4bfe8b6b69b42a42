"""python with_tensorflow.py RUN/saved_model IMAGE..."""

import sys
from pathlib import Path

import tensorflow as tf

model_directory, *image_paths = sys.argv[1:]
model = tf.saved_model.load(model_directory)
image_bytes = tf.constant([Path(path).read_bytes() for path in image_paths])
outputs = model.signatures["serving_default"](image_bytes=image_bytes)
for index in range(len(image_paths)):
    label, status = (outputs[name][index].numpy().decode() for name in ("label", "status"))
    print(label, f"{outputs['confidence'][index]:.3f}", status)
