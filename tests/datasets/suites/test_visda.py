"""No real file was at hand, so these files follow the publisher's description of its layout."""

import shutil
from collections import Counter

import pytest

from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.registry import built_in_suites, find_suite
from dabench.datasets.store.store import Store
from dabench.datasets.user.add import add_suite
from dabench.errors import InputError
from dabench.orchestrator.selection import best_evaluation
from dabench.orchestrator.trial.loop import train
from support.own_images import write_folders
from support.stores import labels_by_name
from support.tiny_folders import prepare_tiny, write_image, write_visda
from support.trials import plan_trial

VISDA = built_in_suites()["visda"]


@pytest.mark.parametrize("form", ["archives", "folders", "one folder"])
@pytest.mark.parametrize(
    ("domain", "folder", "suffix"), [("synthetic", "train", ".png"), ("real", "validation", ".jpg")]
)
def test_a_domain_holds_its_own_folder_with_the_publishers_labels(
    form, domain, folder, suffix, tmp_path, capsys
):
    """The class `train` has the name of the synthetic folder, and lies in both folders."""
    root = tmp_path / "published"
    write_visda(root, VISDA.classes, used=12)
    write_image(root / "test" / "trunk00" / "1.jpg")
    listed = dict(map(str.split, (root / folder / "image_list.txt").read_text().splitlines()))
    if form == "archives":
        for name in "train", "validation", "test":
            shutil.make_archive(root / name, "tar", root, name)
            shutil.rmtree(root / name)
    source = root / folder if form == "one folder" else root
    store = Store.open(tmp_path / "data", prepare(VISDA, domain, tmp_path / "data", source))
    assert labels_by_name(store) == {name: VISDA.classes[int(n)] for name, n in listed.items()}
    assert set(store.labels) == set(range(12)) and all(n.endswith(suffix) for n in store.names)
    assert (store.manifest.origin, store.manifest.shape) == ("modified", [256, 256, 3])
    assert "Warning" not in capsys.readouterr().err


def test_the_oracle_compares_class_accuracy(tmp_path):
    prepare_tiny("visda", tmp_path / "data", tmp_path)
    keys = {"backbone": "lenet", "image_size": 16, "eval_every": 1}
    training = train(plan_trial(tmp_path / "data", "dann", "visda", **keys), tmp_path / "data")
    stored = training.predictions()
    truth, scores = stored["target_labels"].tolist(), []
    for predicted in stored["target"].tolist():
        right = Counter(t for t, p in zip(truth, predicted, strict=True) if t == p)
        scores.append(sum(100 * right[c] / n for c, n in Counter(truth).items()) / len(set(truth)))
    assert len(set(Counter(truth).values())) > 1
    assert [e.ranking_score for e in training.history] == pytest.approx(scores)
    assert best_evaluation("oracle", training.history).ranking_score == pytest.approx(max(scores))


def test_a_users_suite_that_is_older_than_a_built_in_one_keeps_its_name(tmp_path, monkeypatch):
    write_folders(tmp_path / "mine")
    with monkeypatch.context() as earlier:
        earlier.setattr("dabench.datasets.user.add.built_in_suites", dict)
        add_suite("visda", tmp_path / "mine", tmp_path / "data")
    add_suite("visda", tmp_path / "mine", tmp_path / "data")
    assert find_suite("visda", tmp_path / "data").classes == ("cat", "dog")
    with pytest.raises(InputError, match="visda is a built-in suite"):
        add_suite("visda", tmp_path / "mine", tmp_path / "other")
