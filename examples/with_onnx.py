"""python with_onnx.py model.onnx IMAGE..."""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import onnxruntime

model_path, *image_paths = sys.argv[1:]
session = onnxruntime.InferenceSession(model_path)
classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
_, height, width, _ = session.get_inputs()[0].shape
for path in image_paths:
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    if width > height and image.shape[0] > image.shape[1]:  # A portrait image for a landscape input.
        image = cv2.rotate(image, cv2.ROTATE_90_COUNTERCLOCKWISE)
    batch = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)[None]
    (probabilities,), (status,) = session.run(["probabilities", "status"], {"photo": batch})
    print(classes[probabilities.argmax()], f"{probabilities.max():.3f}", ("ok", "uncertain", "unfamiliar")[status])
