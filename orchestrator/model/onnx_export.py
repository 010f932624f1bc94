"""Writes a model as ONNX, and checks it with onnxruntime."""

import json
import warnings
from importlib.util import find_spec

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dabench.errors import InputError
from dabench.orchestrator.model.classifier import Classifier
from dabench.orchestrator.model.export import origin, trace
from dabench.orchestrator.model.trained import Trained
from dabench.orchestrator.model.values import as_input
from dabench.orchestrator.tracking.client import describe

LIBRARIES = "onnx", "onnxscript", "onnxruntime"
INPUT, OUTPUT = "images", "probabilities"
OPSET = 18  # the first that resizes with antialiasing
# Resized pixels are rounded to whole levels, and the two runtimes round a few of them differently.
TOLERANCE = 0.01


def to_onnx(trained: Trained) -> bytes:
    """One file for any batch and image size. Its metadata holds the classes and the origin."""
    if not all(map(find_spec, LIBRARIES)):
        raise InputError(f"ONNX export needs more libraries: pip install {' '.join(LIBRARIES)}")
    program = trace(trained)
    try:
        content = _convert(
            program, {"classes": trained.classifier.classes, "trial": origin(trained)}
        )
        difference = _largest_difference(content, trained.classifier)
    except Exception as error:  # the exporter and the runtime each have their own kinds of error
        # The exporter wraps the real fault in an error that begins with general advice.
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        raise InputError(
            f"This model cannot be written as ONNX: {describe(cause)}. A .pt2 file may work."
        ) from error
    if not difference <= TOLERANCE:
        raise InputError(
            f"Under onnxruntime, this model's probabilities differ by up to {difference:.2g} from "
            "PyTorch's, so nothing was written. A .pt2 file may work."
        )
    return content


def _convert(program: torch.export.ExportedProgram, metadata: dict[str, object]) -> bytes:
    with warnings.catch_warnings(action="ignore"):  # they are about the exporter's own code
        converted = torch.onnx.export(
            program,
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert converted is not None
    model = converted.model
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the user's files
    model.metadata_props.update({name: json.dumps(value) for name, value in metadata.items()})
    return converted.model_proto.SerializeToString()


def _largest_difference(content: bytes, classifier: Classifier) -> float:
    """On generated images: a batch at the size of the prepared ones, and one larger image."""
    from onnxruntime import InferenceSession

    session = InferenceSession(content, providers=["CPUExecutionProvider"])
    height, width, _ = classifier.inputs.stored_shape
    differences = []
    for count, size in (3, (height, width)), (1, (height + 13, 2 * width)):
        images = _smooth_images(count, classifier.channels, size)
        [found] = session.run([OUTPUT], {INPUT: as_input(images, classifier).numpy()})
        differences.append(np.abs(found - classifier(images).numpy()).max())
    return float(np.max(differences))


def _smooth_images(count: int, channels: int, size: tuple[int, int]) -> Tensor:
    coarse = torch.rand(count, channels, 7, 7, generator=torch.Generator().manual_seed(0))
    return (255 * F.interpolate(coarse, size, mode="bilinear")).byte()
