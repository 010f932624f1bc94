"""Writes a model in a form that loads without dabench."""

import io
import json
import tempfile
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from dabench.environment import environment
from dabench.errors import InputError
from dabench.orchestrator.model.trained import Trained
from dabench.orchestrator.model.values import as_exported, as_input, export_scale
from dabench.orchestrator.tracking.client import (
    check_uri,
    describe,
    experiment_name,
    open_client,
    patient,
)
from dabench.orchestrator.workspace.workspace import Workspace

MLFLOW_WRAPPER = Path(__file__).with_name("mlflow_wrapper.py")


def to_pt2(trained: Trained) -> bytes:
    """The traced program as a file, with its classes and origin."""
    files = {"classes.json": trained.classifier.classes, "trial.json": origin(trained)}
    buffer = io.BytesIO()
    torch.export.save(trace(trained), buffer, extra_files={n: json.dumps(files[n]) for n in files})
    return buffer.getvalue()


def trace(trained: Trained) -> torch.export.ExportedProgram:
    """A `torch.export` program for any batch size and image size."""
    classifier = deepcopy(trained.classifier)
    _fix_switches(classifier)
    height, width, _ = classifier.inputs.stored_shape
    # Tracing assumes that equal sizes are always equal, so the example has unusual sizes.
    example = torch.zeros(5, classifier.channels, 2 * height + 1, 2 * width + 3, dtype=torch.uint8)
    model, example = as_exported(classifier), as_input(example, classifier)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    try:
        return torch.export.export(model, (example,), dynamic_shapes=(free,), strict=False)
    except Exception as error:  # a user's `predict` can fail to trace in many ways
        raise InputError(
            f"torch.export cannot trace the `predict` of {trained.spec.method}: {describe(error)}."
        ) from error


def log_to_mlflow(trained: Trained, workspace: Workspace, uri: str | None) -> str:
    """Logs the model in the experiment of the trial's grid, and returns its `models:/` URI."""
    check_uri(uri)
    client, program = open_client(workspace, uri), to_pt2(trained)
    try:
        with patient(), environment({"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}):
            return _log(trained, program, client, uri)
    except Exception as error:  # each of MLflow's back ends has its own kinds of error
        raise InputError(f"MLflow did not take the model: {describe(error)}.") from error


def _log(trained: Trained, program: bytes, client: Any, uri: str | None) -> str:
    from mlflow.pyfunc import save_model

    spec = trained.spec
    names = (experiment_name(grid, uri) for grid in trained.grids)
    experiment = next(filter(None, map(client.get_experiment_by_name, names)), None)
    if experiment is None:
        raise LookupError("it has no experiment for this trial's grid. Run `dabench sync` first")
    runs = client.search_runs([experiment.experiment_id], f"tags.trial_id = '{spec.id}'")
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "model.pt2")).write_bytes(program)
        save_model(
            folder := f"{scratch}/model",
            python_model=str(MLFLOW_WRAPPER),
            artifacts={"program": str(file)},
            pip_requirements=[f"torch=={torch.__version__.partition('+')[0]}", "pandas"],
            metadata=origin(trained),
            signature=_signature(trained),
        )
        model = client.create_logged_model(
            experiment.experiment_id,
            name=f"{spec.method}-{spec.id}",
            source_run_id=runs[0].info.run_id if runs else None,
            tags={"trial_id": spec.id, "selection": trained.selection, "step": str(trained.step)},
        )
        client.log_model_artifacts(model.model_id, folder)
    client.finalize_logged_model(model.model_id, "READY")
    return model.model_uri


def _signature(trained: Trained) -> Any:
    """A server reads JSON's numbers as this type. Without it, they would be int64."""
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec

    kind = np.dtype("float32" if export_scale(trained.classifier) else "uint8")
    return ModelSignature(Schema([TensorSpec(kind, (-1, trained.classifier.channels, -1, -1))]))


def origin(trained: Trained) -> dict[str, object]:
    """Which trial and step an exported model comes from, and how it scales its input."""
    chosen = {"trial_id": trained.spec.id, "selection": trained.selection, "step": trained.step}
    # MLflow writes this as YAML, which takes only plain dicts and lists.
    spec, scale = json.loads(json.dumps(trained.spec.to_dict())), export_scale(trained.classifier)
    calibrated = trained.classifier.temperature is not None
    return chosen | {"spec": spec, "scale": scale and scale._asdict(), "calibrated": calibrated}


def _fix_switches(network: nn.Module) -> None:
    """Turn flags, such as ADDA's for its second stage, from tensors into Python booleans.

    An exported program cannot branch on a tensor.
    """
    for module in network.modules():
        for name, buffer in list(module.named_buffers(recurse=False)):
            if buffer.dtype == torch.bool and buffer.dim() == 0:
                delattr(module, name)
                setattr(module, name, bool(buffer))
