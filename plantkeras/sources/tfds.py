"""The `tfds:NAME` source: a TensorFlow Datasets dataset, written to the cache as image files."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import filetype

from plantkeras.datasets.location import remove_location
from plantkeras.datasets.manifest import Manifest, Sample, read_samples, write_samples
from plantkeras.datasets.split_names import parse_split_name
from plantkeras.errors import InputError
from plantkeras.sources.options import SourceOptions
from plantkeras.utils.cache import compute_digest, ensure_cache_entry
from plantkeras.utils.console import track_progress
from plantkeras.utils.text import quote_names

_SAMPLES_FILE = "photos.csv"
_DEAD_DOWNLOADS = {
    "beans": "Its download URL is reported dead (tensorflow/datasets#5073). "
    "Get the iBean images from AI-Lab-Makerere/beans on Hugging Face, and give their directory as the source."
}


def read_tfds(name: str, options: SourceOptions) -> Manifest:
    """Read the dataset `name`. `options.path_column` and `options.label_column` select its features."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import visibility

    try:
        # Without this scope, TFDS downloads the community dataset index even for a local dataset.
        with visibility.set_availables_tmp([visibility.DatasetType.TFDS_PUBLIC]), redirect_stdout(sys.stderr):
            builder = tfds.builder(name)
            if not builder.is_prepared():
                builder.download_and_prepare()
    except Exception as error:  # A dataset's builder can raise any exception.
        reason = str(error).strip().partition("\n")[0][:300]
        advice = _DEAD_DOWNLOADS.get(name.partition(":")[0], "Check the name and the network.")
        raise InputError(f'tensorflow-datasets cannot load "{name}" ({reason}). {advice}') from error
    image = _choose_feature(builder, tfds.features.Image, options.path_column, "--path-column")
    label = _choose_feature(builder, tfds.features.ClassLabel, options.label_column, "--label-column")
    digest = compute_digest((builder.data_dir, builder.info.as_json, builder.info.features[label].names, image, label))
    root = ensure_cache_entry(f"tfds-{digest}", partial(_write_dataset, builder, image, label))
    return Manifest([replace(sample, path=root / sample.path) for sample in read_samples(root / _SAMPLES_FILE)])


def _choose_feature(builder: Any, kind: type, name: str | None, option: str) -> str:
    """Return the key of a feature of type `kind`: `name`, else the supervised key, else the only one."""
    keys = [key for key, feature in builder.info.features.items() if isinstance(feature, kind)]
    supervised = [key for key in keys if key in (builder.info.supervised_keys or ())]
    chosen = [key for key in keys if key == name] if name else supervised or keys
    if not keys:
        raise InputError(f"tfds:{builder.name} has no {kind.__name__} feature. Choose a labeled image dataset.")
    if len(chosen) != 1:
        raise InputError(f"tfds:{builder.name}: choose one of {quote_names(keys)} with {option}.")
    return chosen[0]


def _write_dataset(builder: Any, image: str, label: str, root: Path) -> None:
    """Write the encoded images to `root`, with a label table, since a label may be an invalid directory name."""
    import tensorflow_datasets as tfds

    samples = list[Sample]()
    for split, info in sorted(builder.info.splits.items()):
        dataset = builder.as_dataset(split, decoders={image: tfds.decode.SkipDecoding()}, shuffle_files=False)
        for example in track_progress(tfds.as_numpy(dataset), f"Writing {split}", total=info.num_examples):
            if example[label] >= 0:  # A withheld label is -1.
                path = Path(f"{len(samples):07}.{filetype.guess_extension(example[image]) or 'bin'}")
                (root / path).write_bytes(remove_location(example[image]))
                name = builder.info.features[label].int2str(example[label])
                samples.append(Sample(path=path, label=name, split=parse_split_name(split)))
    write_samples(root / _SAMPLES_FILE, samples)
