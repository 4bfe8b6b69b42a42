"""`make demo`: train on synthetic leaves, then predict on a few new images."""

import numpy as np

import plantkeras
from plantkeras.sources import synthetic

run = plantkeras.train("sample", recipe="fast")
print(run)

rng = np.random.default_rng(2027)
images = {f"a new leaf, {label}": synthetic.draw_leaf(label, rng) for label in synthetic.LABELS}
images["random noise"] = rng.integers(256, size=(256, 256, 3), dtype=np.uint8)
print("\nThese leaves are synthetic too:")
for name, prediction in zip(images, plantkeras.load(run).predict(images.values()), strict=True):
    print(f"  {name:28} {prediction.label} {prediction.confidence:.0%}, {prediction.status}")
