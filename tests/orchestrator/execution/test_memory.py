import numpy as np
import pytest

from support.own_images import Added, write_folders

PLUGIN = """
import os, psutil
from dabench.methods.adaptation.dann import DANN

class Weighed(DANN):
    name = "weighed"

    def losses(self, batch):
        if batch.step == 0:
            with open(os.environ["WEIGHINGS"], "a") as file:
                print(os.getpid(), psutil.Process().memory_info().rss, file=file)
        return super().losses(batch)
"""


@pytest.mark.slow
def test_a_workers_memory_after_thirty_trials_is_that_after_three(user):
    (user.folder / "weighed.py").write_text(PLUGIN)
    user.variables["WEIGHINGS"] = str(file := user.folder / "weighings")
    user.variables["LOKY_MAX_CPU_COUNT"], user.data = "1", user.folder / "data"  # one worker
    write_folders(user.folder / "images", each=10)
    Added(user.folder / "images", user.data)
    keys = {"backbone": "resnet18", "weights": "none", "image_size": 32}
    keys |= {"steps": 2, "eval_every": 2, "batch_size": 4}
    grid = user.write_grid(
        methods=["weighed"], plugins=["weighed.py"], seeds=31, set=keys, datasets=["mine/a:b"]
    )
    user.run("grid", "run", grid)
    workers, sizes = np.loadtxt(file).T
    assert len(sizes) == 31 and len(set(workers)) == 1
    assert sizes[30] < 1.15 * sizes[3]
