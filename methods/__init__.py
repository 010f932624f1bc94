"""From batches to losses and predictions: one file per method, in a folder per family."""

from dabench.common_keys import SemiSettings, Settings
from dabench.methods.base import Method, Problem
from dabench.methods.batch import Batch, Data, Labelled, Losses
from dabench.methods.networks.backbones.own import Network
from dabench.methods.networks.dac_norms import CCNorm, PCNorm, SCNorm
from dabench.methods.networks.dac_resnet import convert_resnet
from dabench.methods.networks.heads import Prediction
from dabench.methods.online import OnlineMethod, OnlineSettings
from dabench.methods.optimizer import Group, Optimizer
from dabench.methods.registry import find_method, list_methods
from dabench.methods.stage import SourceStage, Stage, first_steps

__all__ = [
    "Batch",
    "CCNorm",
    "Data",
    "Group",
    "Labelled",
    "Losses",
    "Method",
    "Network",
    "OnlineMethod",
    "OnlineSettings",
    "Optimizer",
    "PCNorm",
    "Prediction",
    "Problem",
    "SCNorm",
    "SemiSettings",
    "Settings",
    "SourceStage",
    "Stage",
    "convert_resnet",
    "find_method",
    "first_steps",
    "list_methods",
]
