"""python with_litert.py model.tflite IMAGE..."""

import json
import sys

import cv2
from ai_edge_litert.interpreter import Interpreter

model_path, *image_paths = sys.argv[1:]
runner = Interpreter(model_path).get_signature_runner()
_, height, width, _ = runner.get_input_details()["photo"]["shape"]
for path in image_paths:
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    if width > height and image.shape[0] > image.shape[1]:  # A portrait image for a landscape input.
        image = cv2.rotate(image, cv2.ROTATE_90_COUNTERCLOCKWISE)
    outputs = runner(photo=cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)[None])
    classes = json.loads(outputs["metadata"].tobytes())["classes"]
    status = ("ok", "uncertain", "unfamiliar")[outputs["status"][0]]
    print(classes[outputs["probabilities"].argmax()], f"{outputs['probabilities'].max():.3f}", status)
