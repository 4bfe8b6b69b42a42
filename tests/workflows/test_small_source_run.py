"""`train` on the synthetic lab leaves and a small source of leaves among foliage."""

import numpy as np
import pytest
from PIL import Image

import plantkeras
from plantkeras.datasets.manifest import read_samples
from plantkeras.recipes import load_recipe
from plantkeras.sources import SourceOptions, synthetic
from plantkeras.training.dataset import read_dataset
from plantkeras.training.input_pipeline.background_compositing import BackgroundCompositor


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The small source has 24 images, and lacks the class `rust`."""
    directory, rng = tmp_path_factory.mktemp("sources") / "orchard", np.random.default_rng(7)
    composite = BackgroundCompositor([synthetic.draw_leaf("healthy", rng, 128)])
    for label in synthetic.LABELS[:3]:
        (directory / label).mkdir(parents=True)
        for index in range(8):
            (pixels,) = composite([synthetic.draw_leaf(label, rng, 128)], rng)
            Image.fromarray(pixels).save(directory / label / f"{label}-{index}.jpg")
    return ["sample", directory]


def test_small_source_is_cross_validated_whole_and_reported_separately(sources, tiny, tmp_path):
    run = plantkeras.train(sources, "apple", out=tmp_path / "run", **tiny)
    assert {sample.split for sample in read_samples(run.split_file) if sample.source == "orchard"} == {"train"}
    metrics = run.metrics["small_sources"]["orchard"]
    assert (metrics["count"], metrics["calibrated"], metrics["statuses"]["ok"]) == (24, True, 0)
    assert "ok_accuracy" not in metrics
    assert "From orchard, out of fold" in str(run)
    for text in str(run), run.report_file.read_text("utf-8"), run.model_card_file.read_text("utf-8"):
        assert "Not measured in orchard" in text


def test_run_that_split_its_small_source_resumes_with_that_split(sources):
    earlier = read_dataset(sources, SourceOptions(), load_recipe("fast", {"frozen": False}))
    assert "orchard" in {sample.source for sample in earlier.manifest.get_split("test")}
    resumed = read_dataset(sources, SourceOptions(), load_recipe("fast"), plan={"data": earlier.data_hash})
    assert resumed.manifest.samples == earlier.manifest.samples


def test_field_recipe_needs_field_labels_to_accept_field_images(sources, tmp_path):
    settings = {"image_size": 96, "blocks": [1, 2], "copies": 1}
    lab_run = plantkeras.train(sources[0], "field", out=tmp_path / "lab", **settings)
    assert {prediction.status for prediction in lab_run.predict(sources[1])} == {"unfamiliar"}
    run = plantkeras.train(sources, "field", out=tmp_path / "both", folds=2, **settings)
    assert "unfamiliar" not in {prediction.status for prediction in run.predict(sources[1])}
    assert run.metrics["cross_validation"]["sources"]["orchard"]["count"] == 24
    assert len(plantkeras.suggest(sources[1], count=3, model=lab_run, out=tmp_path / "round.csv").photos) == 3
    assert not plantkeras.explain(run, sources[1] / "healthy" / "healthy-0.jpg", out=tmp_path / "maps").failed
