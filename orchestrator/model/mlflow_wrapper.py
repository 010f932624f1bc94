"""MLflow copies this file into a logged model and runs it there, so it must not import dabench."""

import json
from typing import Any

import numpy as np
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

    def predict(self, context: Any, model_input: np.ndarray, params: Any = None) -> pd.DataFrame:
        confidences, labels = self.network(torch.tensor(model_input)).max(1)
        names = [self.classes[label] for label in labels.tolist()]
        return pd.DataFrame({"label": names, "confidence": confidences.tolist()})


set_model(ImageClassifier())
