"""Keras Functional model builders, and their registry.

Every module of this package is imported, so a new file's registered builder becomes an attribute without an edit here.
The imports by name are for type checkers. `ModelSpec` describes the arguments that all builders share.
"""

import importlib
import pkgutil

from plantkeras.models.analysis import analyse, lin_schema
from plantkeras.models.dinov2 import dinov2 as dinov2
from plantkeras.models.hybrid import mobilenet_dinov2 as mobilenet_dinov2
from plantkeras.models.hybrid_peaks import mobilenet_dinov2_peaks as mobilenet_dinov2_peaks
from plantkeras.models.mobilenet import mobilenet_v3 as mobilenet_v3
from plantkeras.models.mobilenet_wide import mobilenet_v3_wide as mobilenet_v3_wide
from plantkeras.models.papers.alexnets import alexnet as alexnet
from plantkeras.models.papers.alexnets import alexnet_inception as alexnet_inception
from plantkeras.models.papers.inception import googlenet as googlenet
from plantkeras.models.papers.mbcnn import mbcnn as mbcnn
from plantkeras.models.papers.multichannel import m_alexnet as m_alexnet
from plantkeras.models.papers.multichannel import m_googlenet as m_googlenet
from plantkeras.models.papers.resnet import resnet34 as resnet34
from plantkeras.models.papers.vgg import vgg16 as vgg16
from plantkeras.models.papers.vgg import vgg16_gap as vgg16_gap
from plantkeras.models.registry import REGISTRY, create_model

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

globals().update({name: spec.builder for name, spec in REGISTRY.items()})

__all__ = ["REGISTRY", "analyse", "create_model", "lin_schema"]
__all__ += REGISTRY
