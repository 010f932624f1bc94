from pathlib import Path

import pytest
import yaml
from jsonschema import ValidationError
from ray.autoscaler._private.util import prepare_config, validate_config


@pytest.fixture
def config():
    return yaml.safe_load((Path(__file__).parents[3] / "cluster.yaml").read_text())


def test_it_is_valid_against_rays_schema(config):
    validate_config(prepare_config(config))
    with pytest.raises(ValidationError):
        validate_config(prepare_config(config | {"max_wrokers": 1}))


def test_only_ssh_is_open_and_tokens_are_on(config):
    config = prepare_config(config)
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    assert "--dashboard-host=127.0.0.1" in " ".join(config["head_start_ray_commands"])


def test_the_head_never_trains_and_spot_gpu_workers_scale_from_none(config):
    head, worker = config["available_node_types"].values()
    assert head["resources"] == {"CPU": 0}
    assert worker["min_workers"] == 0 and worker["resources"]["GPU"] > 1
    assert worker["node_config"]["InstanceMarketOptions"]["MarketType"] == "spot"
