"""Measure the size of each export of a run, and its agreement with `predict` on the run's test images."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.exporters.formats import FORMATS
from plantkeras.exporters.parity import ParityResult
from plantkeras.heads import HeadList
from plantkeras.images.preprocessing import SEGMENTED_INPUT
from plantkeras.inference.predictor import Predictor
from plantkeras.predictions import STATUSES, Prediction
from plantkeras.runs import Run
from plantkeras.utils.console import suppress_native_logs
from plantkeras.utils.parallel import map_in_threads

EXPORT_KINDS = [f"{name}{suffix}" for name in FORMATS for suffix in ("", "-int8")]


def predict_encoded_images(saved_model: Path, heads: HeadList, encoded_images: list[bytes]) -> Iterator[Prediction]:
    """Yield the predictions of `saved_model` for `encoded_images`, so that its own decoding is measured too."""
    import tensorflow as tf

    serve = tf.saved_model.load(str(saved_model)).signatures["serving_default"]
    for batch in tf.data.Dataset.from_tensor_slices(encoded_images).batch(8):
        outputs = {name: value.numpy() for name, value in serve(image_bytes=batch).items()}
        outputs["status"] = [STATUSES.index(status.decode()) for status in outputs["status"]]
        for index in range(len(batch)):
            yield heads.decode_outputs({name: values[index] for name, values in outputs.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Run.open)
    parser.add_argument("--kinds", nargs="+", choices=EXPORT_KINDS, default=EXPORT_KINDS)
    arguments = parser.parse_args()

    run, predictor = arguments.run, Predictor(arguments.run)
    encoded_images = [sample.path.read_bytes() for sample in read_run_manifest(run).get_split("test")]
    inputs = [predictor.preprocessor(image).inputs for image in encoded_images]
    expected = list(map_in_threads(predictor.predict_inputs, inputs))

    for kind in arguments.kinds:
        name, _, int8 = kind.partition("-")
        with TemporaryDirectory() as directory, suppress_native_logs():
            path = Path(directory, "model")
            FORMATS[name].write(run, path, bool(int8))
            if name == "savedmodel" and SEGMENTED_INPUT not in predictor.preprocessor.input_names:
                actual = list(predict_encoded_images(path, predictor.heads, encoded_images))
            else:
                actual = list(map_in_threads(FORMATS[name].load(path, predictor.heads), inputs))
            megabytes = sum(file.stat().st_size for file in Path(directory).rglob("*") if file.is_file()) / 1e6
        agreement = ParityResult.from_predictions(predictor.heads, expected, actual)
        print(f"{kind:16} {megabytes:5.1f} MB  {agreement} on {len(inputs)} images")


if __name__ == "__main__":
    main()
