import tensorflow as tf

from plantkeras.training.distributed import strategy
from plantkeras.training.distributed.hardware import GPUInfo
from tests.training.end_to_end.toy_model import get_cpu_context


def test_context_uses_every_gpu(monkeypatch):
    cpu_strategy, mirrored = get_cpu_context(1).strategy, []
    gpus = [tf.config.LogicalDevice(f"GPU:{number}", "GPU") for number in range(2)]
    details = {"device_name": "GTX 1080", "compute_capability": (6, 1)}
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: gpus)
    monkeypatch.setattr(tf.config, "list_logical_devices", {"GPU": gpus}.get)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: details)
    monkeypatch.setattr(tf.distribute, "MirroredStrategy", lambda names: mirrored.extend(names) or cpu_strategy)
    context = strategy.get_distributed_context.__wrapped__()
    assert mirrored == ["GPU:0", "GPU:1"]
    assert context.resolve_precision("auto") == "float32"
    assert context.resolve_precision("mixed_float16") == "mixed_float16"
    assert context.describe_devices().startswith("GTX 1080, GTX 1080; MirroredStrategy")


def test_context_reports_gpu_that_tensorflow_cannot_use(monkeypatch, capsys):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
    monkeypatch.setattr(strategy, "list_installed_gpus", lambda: [GPUInfo("GTX 1080", (6, 1))])
    assert strategy.get_distributed_context.__wrapped__().gpus == ()
    assert "The GTX 1080 is not used" in capsys.readouterr().err
