"""ONNX models of every task whose outputs are a lookup by the image's gray level, so that a test can choose them."""

import json
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import plantkeras
from plantkeras.apps.diagnosis.offline_app import OfflineApp
from plantkeras.predictions import MODEL_FORMAT, STATUSES

SIDE = 8
CLASSES, GRADES = ["leaf_miner", "phoma", "rust"], ["none", "rust", "severe"]  # Two grades are also labels' names.
ONE_LABEL = {"probabilities": [[0.0004, 0.0, 0.9996], [0.3875, 0.6, 0.0125], [0.1, 0.2, 0.7]], "status": [0, 1, 2]}
SEVERAL_LABELS = {
    "probabilities": [[0.01, 0.02, 0.0], [0.97, 0.1, 0.98], [0.004, 0.02, 0.01], [0.8, 0.45, 0.3], [0.9, 0.1, 0.1]],
    "labels": [[0, 0, 0], [1, 0, 1], [0, 0, 0], [1, 0, 1], [1, 0, 0]],
    "confidence": [0.99, 0.9625, 0.98, 0.25, 0.7],
    "status": [0, 0, 1, 1, 2],
}
GRADE_PROBABILITIES = [[0.5, 0.3, 0.2], [0.1, 0.55, 0.35], [0.7, 0.2, 0.1], [0.0, 0.1, 0.9], [0.2, 0.2, 0.6]]
MULTILABEL = {"classes": CLASSES, "task": "multilabel", "thresholds": [0.5, 0.5, 0.25]}
LEAF, NO_LEAF = np.tri(SIDE, dtype=int) + np.eye(SIDE, dtype=int), np.zeros((SIDE, SIDE), int)
MASKS = {"mask": [LEAF, LEAF, NO_LEAF], "percent_diseased": [12.25, 47.5, 0.0]}


class LookupModel(NamedTuple):
    """The `metadata` of a model, and each of its `outputs` for the gray levels 0, 1, 2 and so on."""

    metadata: dict
    outputs: dict

    def write(self, path):
        metadata = {"format": MODEL_FORMAT} | self.metadata
        scores = [1.5 if STATUSES[status] == "unfamiliar" else 0.5 for status in self.outputs["status"]]
        tables = {name: np.array(rows) for name, rows in (self.outputs | {"ood_score": scores}).items()}
        tables = {name: rows.astype("f4" if rows.dtype.kind == "f" else "i4") for name, rows in tables.items()}
        tables["metadata"] = np.tile(np.frombuffer(json.dumps(metadata).encode(), np.uint8), (len(scores), 1))
        nodes = [
            helper.make_node("Cast", ["photo"], ["levels"], to=TensorProto.INT32),
            helper.make_node("ReduceMax", ["levels"], ["index"], axes=[1, 2, 3], keepdims=0),
            *(helper.make_node("Gather", [f"{name}_table", "index"], [name]) for name in tables),
        ]
        inputs = [helper.make_tensor_value_info("photo", TensorProto.UINT8, (1, SIDE, SIDE, 3))]
        outputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(rows.dtype), (1, *rows.shape[1:]))
            for name, rows in tables.items()
        ]
        constants = [numpy_helper.from_array(rows, f"{name}_table") for name, rows in tables.items()]
        graph = helper.make_graph(nodes, "lookup", inputs, outputs, constants)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
        onnx.save(model, path)
        return path

    def write_images(self, directory):
        """Write an image for each row of `outputs`, and return their paths."""
        paths = [directory / f"level-{level}.png" for level in range(len(self.outputs["status"]))]
        for level, path in enumerate(paths):
            Image.new("RGB", (SIDE, SIDE), (level,) * 3).save(path)
        return paths

    def write_app(self, directory, run, advice_table=None):
        """Write the offline app of this model, with the name and the model card of `run`."""
        path = self.write(OfflineApp.create_directory(directory))
        OfflineApp.prepare(run, plantkeras.load(path), advice_table).write(directory)
        return directory


MODELS = {
    "one label": LookupModel({"classes": CLASSES}, ONE_LABEL),
    "several labels": LookupModel(MULTILABEL, SEVERAL_LABELS),
    "grades": LookupModel(
        {"classes": GRADES, "task": "severity", "grades": GRADES},
        ONE_LABEL | {"severity_probabilities": ONE_LABEL["probabilities"]},
    ),
    "several labels and grades": LookupModel(
        MULTILABEL | {"grades": GRADES}, SEVERAL_LABELS | {"severity_probabilities": GRADE_PROBABILITIES}
    ),
    "one label, grades and masks": LookupModel(
        {"classes": CLASSES, "grades": GRADES, "has_decoder": True},
        ONE_LABEL | MASKS | {"severity_probabilities": GRADE_PROBABILITIES[1:4]},
    ),
    "masks": LookupModel(
        {"classes": ["leaf"], "task": "segmentation", "has_decoder": True},
        MASKS | {"probabilities": [[1.0]] * 3, "status": [0, 2, 2]},
    ),
}
