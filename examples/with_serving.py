"""python with_serving.py http://localhost:8501/v1/models/leaves:predict IMAGE..."""

import base64
import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

url, *image_paths = sys.argv[1:]
instances = [{"image_bytes": {"b64": base64.b64encode(Path(path).read_bytes()).decode()}} for path in image_paths]
request = Request(url, json.dumps({"instances": instances}).encode(), {"Content-Type": "application/json"})
with urlopen(request) as response:
    for prediction in json.load(response)["predictions"]:
        print(prediction["label"], f"{prediction['confidence']:.3f}", prediction["status"])
