"""Leaf images in, a plant-disease classifier out.

Each name is imported on first use, so importing the package is fast and does not import TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plantkeras.errors import InputError, TrainingError

if TYPE_CHECKING:
    from plantkeras.workflows.audit import audit
    from plantkeras.workflows.compare import compare
    from plantkeras.workflows.evaluate import evaluate
    from plantkeras.workflows.explain import explain
    from plantkeras.workflows.export import export
    from plantkeras.workflows.measure import measure
    from plantkeras.workflows.predict import load, predict
    from plantkeras.workflows.prepare import prepare
    from plantkeras.workflows.review import review
    from plantkeras.workflows.search import search
    from plantkeras.workflows.serve import serve
    from plantkeras.workflows.suggest import suggest
    from plantkeras.workflows.train import train

__all__ = ["audit", "compare", "evaluate", "explain", "export", "load", "predict", "prepare", "search", "train"]
__all__ += ["InputError", "TrainingError", "measure", "review", "serve", "suggest"]


def __getattr__(name: str) -> Any:
    if name in ("layers", "models", "recipes"):
        return import_module(f"{__name__}.{name}")
    if name in __all__:
        return getattr(import_module(f"{__name__}.workflows.{'predict' if name == 'load' else name}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "layers", "models", "recipes"]
