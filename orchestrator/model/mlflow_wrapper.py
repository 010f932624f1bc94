"""MLflow copies this file into a logged model and runs it there, so it must not import dabench."""

import json
from typing import Any

import pandas as pd
import torch
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel


class ImageClassifier(PythonModel):
    """From uint8 images, N × 3 × H × W, to a `label` and a `confidence` for each."""

    def load_context(self, context: Any) -> None:
        files = {"classes.json": ""}
        self.network = torch.export.load(context.artifacts["program"], extra_files=files).module()
        self.classes = json.loads(files["classes.json"])

    # MLflow reads type hints here as a schema, and has none for an array of images.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        confidences, labels = self.network(torch.tensor(model_input)).max(1)
        names = [self.classes[label] for label in labels.tolist()]
        return pd.DataFrame({"label": names, "confidence": confidences.tolist()})


set_model(ImageClassifier())
