import json

import numpy as np
import pytest

from dabench.orchestrator.tracking.client import open_client
from support.in_process import command


@pytest.mark.slow
def test_a_served_model_takes_pixels_as_json_numbers(shop):
    from mlflow.models import validate_serving_input
    from mlflow.pyfunc import load_model

    place = "--workspace", shop.workspace
    command("sync", *place)
    uri = command("trial", "export", shop.adda.id, "--mlflow", *place).stdout.strip()
    logged = open_client(shop.workspace, None).get_logged_model(uri.removeprefix("models:/"))
    model = load_model(logged.artifact_location)
    [images] = model.metadata.get_input_schema().inputs
    pixels = np.random.default_rng(0).integers(256, size=(2, images.shape[1], 20, 24))
    request = json.dumps({"inputs": pixels.tolist()})
    served = validate_serving_input(logged.artifact_location, request)
    assert served.equals(model.predict(pixels.astype(np.uint8)))
