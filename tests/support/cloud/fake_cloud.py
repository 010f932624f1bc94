"""Ray's fake node provider, with faults that a test switches on by files in the folder SIGNALS.

no-capacity     launches fail while it exists, and leave the file `refused`
second-unfit    the second node lacks the pretend GPUs, so PyTorch cannot use its GPU
"""

import os
from pathlib import Path
from unittest.mock import patch

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException


class FakeCloud(FakeMultiNodeProvider):
    launched = 0

    def _create_node_with_resources_and_labels(self, *arguments):
        signals, variables = Path(os.environ["SIGNALS"]), {}
        if (signals / "no-capacity").exists():
            (signals / "refused").touch()
            raise NodeLaunchException("InsufficientCapacity", "There are no spot nodes.", None)
        self.launched += 1
        if self.launched == 2 and (signals / "second-unfit").exists():
            paths = os.environ["PYTHONPATH"].split(os.pathsep)
            real = os.pathsep.join(path for path in paths if not path.endswith("pretend_gpus"))
            variables = {"PYTHONPATH": real, "CUDA_VISIBLE_DEVICES": "99"}
        with patch.dict(os.environ, variables):
            super()._create_node_with_resources_and_labels(*arguments)
