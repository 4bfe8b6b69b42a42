import functools
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.pairwise.commands", "tests.pairwise.training", "tests.processes")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLANTKERAS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The real images, which are not part of the repository."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the real images in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def get_apple_run(real_data, tmp_path_factory, private_cache):
    """A function from a recipe's name to its run on apple.csv, which is trained once per test session."""
    import plantkeras

    directory = tmp_path_factory.mktemp("apple-runs")
    return functools.cache(lambda recipe: plantkeras.train(real_data / "apple.csv", recipe, out=directory / recipe))


@pytest.fixture(scope="session")
def fast_run(tmp_path_factory, private_cache):
    """The `fast` recipe, with its real weights, trained on the synthetic leaves."""
    import plantkeras

    return plantkeras.train("sample", "fast", out=tmp_path_factory.mktemp("runs") / "fast", image_size=128)


@pytest.fixture(scope="session")
def trial_run(tmp_path_factory, private_cache):
    """The `fast` recipe, trained on the synthetic trial's several labels and grades."""
    import plantkeras

    out = tmp_path_factory.mktemp("runs") / "trial"
    return plantkeras.train("sample:trial", "fast", out=out, severity_column="severity", image_size=128, max_error=0.2)


@pytest.fixture(scope="session")
def tiny():
    """Settings that make the `apple` recipe a small network with random weights."""
    return {"pretrained": False, "image_size": 32, "litert": "float32", "network.width": 1 / 16}


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """Class directories of synthetic leaves that are not in `sample`. Tests that change them make a copy."""
    from plantkeras.sources import synthetic

    directory, rng = tmp_path_factory.mktemp("leaves"), np.random.default_rng(99)
    for label in synthetic.LABELS:
        (directory / label).mkdir()
        for index in range(8):
            Image.fromarray(synthetic.draw_leaf(label, rng)).save(
                directory / label / f"{label}-{index}.jpg", quality=92
            )
    return directory


@pytest.fixture(scope="module")
def browser():
    from benchmarks.phone_browser import CHROMIUM, launch_browser

    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def firefox_page():
    """A `FirefoxPage` of 360 × 740 pixels with empty storage."""
    from tests.firefox import FIREFOX, GECKODRIVER, create_firefox_page

    if not (FIREFOX and GECKODRIVER):
        pytest.skip("needs Firefox and geckodriver")
    with create_firefox_page() as page:
        yield page


@pytest.fixture
def start_command(tmp_path_factory):
    """A function that starts a `Command`. None is left running after the test."""
    from tests.processes import Command

    log_directory, processes = tmp_path_factory.mktemp("logs"), []

    def start_process(*arguments, **options):
        processes.append(Command(log_directory / f"{len(processes)}.log", arguments, **options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def masked_leaves(tmp_path_factory):
    """`train` and `test`, each with flat `images` and `masks`: synthetic leaves of 144 × 96 pixels, a few portrait."""
    from plantkeras.segmentation.mask_files import write_mask
    from plantkeras.segmentation.masks import resize_labels
    from plantkeras.sources.synthetic import draw_masked_leaf

    directory, rng = tmp_path_factory.mktemp("masked-leaves"), np.random.default_rng(7)
    for split, count in ("train", 15), ("test", 6):
        (directory / split / "images").mkdir(parents=True)
        for index in range(count):
            pixels, labels = draw_masked_leaf({"leaf_spot": rng.uniform(0.2, 2)}, rng, 144)
            size = (96, 144) if index % 3 == 1 else (144, 96)
            Image.fromarray(pixels).resize(size).save(directory / split / "images" / f"{split}{index}.png")
            write_mask(directory / split / "masks" / f"{split}{index}.png", resize_labels(labels, size[::-1]))
    return directory


@pytest.fixture(scope="session")
def mask_run(masked_leaves, private_cache):
    """The `fast` recipe, trained on masks alone. The masks' directory is inside the source."""
    import plantkeras

    source, out = masked_leaves / "train", masked_leaves / "run"
    return plantkeras.train(source, "fast", out=out, masks=source / "masks", image_size=112, mask_steps=100)
