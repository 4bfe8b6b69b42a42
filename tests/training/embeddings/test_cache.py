import os
from types import SimpleNamespace

import keras
import numpy as np
import pytest

from plantkeras.recipes import Recipe
from plantkeras.training.embeddings import cache


def get_cache_directory(seed=0, shape=(8, 8), **settings):
    keras.utils.set_random_seed(seed)
    image = keras.Input((*shape, 3), name="photo")
    backbone = keras.Model(image, keras.layers.Dense(2)(keras.layers.Flatten()(image)))
    return cache.EmbeddingCache(backbone, Recipe(model="toy", image_size=8, **settings), pipeline=None).directory


def test_cache_key_depends_on_backbone_but_not_on_head_settings():
    assert get_cache_directory() == get_cache_directory(penalty=1.0)
    assert len({get_cache_directory(), get_cache_directory(seed=1), get_cache_directory(litert="int8")}) == 3


def test_cache_key_depends_on_input_shape():
    assert get_cache_directory() != get_cache_directory(shape=(4, 16))


@pytest.mark.parametrize("library", ["keras", "onnxruntime", "opencv-python-headless"])
def test_cache_key_depends_on_library_version(library, monkeypatch):
    before, get_version = get_cache_directory(), cache.version
    monkeypatch.setattr(cache, "version", lambda name: "0" if name == library else get_version(name))
    assert get_cache_directory() != before


def test_cache_key_depends_on_calibration_inputs(monkeypatch):
    before = get_cache_directory(litert="int8")
    monkeypatch.setattr(cache, "generate_calibration_inputs", lambda *_: [{"photo": np.zeros((1, 8, 8, 3), np.uint8)}])
    assert get_cache_directory(litert="int8") != before


def test_least_recently_used_embeddings_are_evicted(tmp_path, monkeypatch):
    computed = []

    def extract_outputs(requests):
        computed.extend(requests)
        return ({"vector": np.zeros(3)} for _ in requests)

    extract_outputs.runtime = "cpu"
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path))
    image = keras.Input((8, 8, 3), name="photo")
    backbone = keras.Model(image, {"vector": keras.layers.GlobalAveragePooling2D()(image)})
    pipeline = SimpleNamespace(get_cache_key=str, build_dataset=list)
    embeddings = cache.EmbeddingCache(backbone, Recipe(model="toy", image_size=8), pipeline)
    for request in "abacab":
        embeddings.get_outputs(extract_outputs, "vector", [request])
        for path in embeddings.directory.iterdir():
            monkeypatch.setattr(cache, "MAX_VECTOR_BYTES", 2 * path.stat().st_size)
            os.utime(path, (0, path.stat().st_mtime - 60))  # The clock may not advance between two requests.
    assert computed == list("abcb")
