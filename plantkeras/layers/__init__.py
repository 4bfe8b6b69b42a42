"""Custom layers, written in `keras.ops` for any backend. Importing this package registers them for loading.

Keras records a layer's constructor arguments as its config, provided that they are numbers, strings or lists of them.
"""

from plantkeras.layers.balanced_start import BalancedStart as BalancedStart
from plantkeras.layers.correlation_pooling import CorrelationPooling as CorrelationPooling
from plantkeras.layers.drop_connect import DropConnectConv2D as DropConnectConv2D
from plantkeras.layers.drop_connect import DropConnectDense as DropConnectDense
from plantkeras.layers.grey import Grey as Grey
from plantkeras.layers.kernel_matrix import KernelMatrix as KernelMatrix
from plantkeras.layers.learned_elu import LearnedELU as LearnedELU
from plantkeras.layers.local_response_normalization import LocalResponseNormalization as LocalResponseNormalization
from plantkeras.layers.mask_verdict import MaskVerdict as MaskVerdict
from plantkeras.layers.pooling import MomentPooling as MomentPooling
from plantkeras.layers.pooling import PeakPooling as PeakPooling
from plantkeras.layers.pooling import SignedSquareRoot as SignedSquareRoot
from plantkeras.layers.pooling import SquareRoot as SquareRoot
from plantkeras.layers.verdict import Verdict as Verdict
