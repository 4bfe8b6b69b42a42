"""Predict in batches with plain PyTorch and the backbone of `fast`, and print a line for each image.

usage: torch_predict.py TIMM_MODEL IMAGE|DIRECTORY
"""

import itertools
import sys
from pathlib import Path

import cv2
import numpy as np
import timm
import torch

model = timm.create_model(sys.argv[1], pretrained=True, num_classes=4).eval().to(memory_format=torch.channels_last)
has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)  # Elsewhere it is slower than float32.
mean, std = (255 * torch.tensor(model.pretrained_cfg[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
input_path = Path(sys.argv[2])
paths = sorted(path for path in input_path.rglob("*") if path.is_file()) if input_path.is_dir() else [input_path]

for batch in itertools.batched(paths, 16, strict=False):
    images = [
        cv2.resize(np.asarray(cv2.imread(str(path))), (224, 224), interpolation=cv2.INTER_AREA)[..., ::-1]
        for path in batch
    ]
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
        logits = model((torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) - mean) / std)
    for path, label in zip(batch, logits.argmax(1).tolist(), strict=True):
        print(path, label)
