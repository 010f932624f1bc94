"""From batches to losses and predictions: one file a method."""

from dabench.methods.base import (
    Batch,
    Group,
    Labelled,
    Losses,
    Method,
    Problem,
    SemiSettings,
    Settings,
)
from dabench.methods.networks.dac_norms import CCNorm, PCNorm, SCNorm
from dabench.methods.networks.dac_resnet import convert_resnet
from dabench.methods.networks.heads import Prediction
from dabench.methods.registry import find_method, list_methods

__all__ = [
    "Batch",
    "CCNorm",
    "Group",
    "Labelled",
    "Losses",
    "Method",
    "PCNorm",
    "Prediction",
    "Problem",
    "SCNorm",
    "SemiSettings",
    "Settings",
    "convert_resnet",
    "find_method",
    "list_methods",
]
