import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

import dabench
from dabench.datasets.user.label_sheet import read_sheet
from dabench.errors import InputError
from dabench.orchestrator.verdict.proportions import accuracy_interval, paired_interval
from support.in_process import command

TRUTH = {"r": "=red", "g": "green", "b": "blue, dark"}
CLASSES = ["=red", "Alarm Clock", "3", "café", "NA"]
ROWS = {f"street/{name}.png": row for row, name in enumerate(["a", "b c", "é", "d", "e"])}


def check(shop, *arguments):
    places = "--workspace", shop.workspace, "--data-dir", shop.data
    return command("trial", "check", *arguments, *places)


def pick(shop, file, count):
    check(shop, "-o", file, "--count", count)
    rows = list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))
    assert all(row.keys() == {"path", "label"} and not row["label"] for row in rows)
    return [row["path"] for row in rows]


def fill_in(file, paths, labels):
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([("path", "label"), *zip(paths, labels, strict=True)])
    return file


def true_labels(paths):
    return [TRUTH[Path(path).name[0]] for path in paths]


def test_the_scores_are_those_of_each_model_on_the_listed_files(shop, tmp_path):
    paths = pick(shop, tmp_path / "check.csv", 20)
    truth = [*true_labels(paths[:14]), *["green"] * 5, "unknown"]  # so that models make errors
    done = check(shop, "--labels", fill_in(tmp_path / "check.csv", paths, truth), "--json")
    adda, source_only = scores = json.loads(done.stdout)
    for score in scores:
        model = dabench.load_model(score["trial_id"], workspace=str(shop.workspace))
        right = (dabench.predict(model, paths).label == truth).sum()
        assert (score["right"], score["images"], score["accuracy"]) == (right, 20, 5 * right)
        assert score["accuracy_low"] < score["accuracy"] < score["accuracy_high"] < 100
    assert adda["gain"] == adda["accuracy"] - source_only["accuracy"]
    assert adda["gain_low"] < adda["gain"] < adda["gain_high"] and source_only["gain"] is None
    assert "wrong for every model: 1" in done.stderr and "skip" not in done.stderr
    assert shop.adda.id in check(shop, "--labels", tmp_path / "check.csv").stdout


def test_a_longer_list_starts_with_the_shorter_one_and_ends_with_the_target(shop, tmp_path):
    few, every = pick(shop, tmp_path / "few.csv", 5), pick(shop, tmp_path / "all.csv", 50)
    assert every[:5] == few and every != sorted(every)
    assert sorted(every) == sorted(map(str, (shop.photos / "street").iterdir()))


@pytest.mark.parametrize(("blank", "warned"), [(2, True), (9, False)])
def test_skipping_an_image_is_warned_of_but_stopping_early_is_not(shop, tmp_path, blank, warned):
    paths = pick(shop, tmp_path / "check.csv", 10)
    labels = true_labels(paths)
    labels[blank] = ""
    done = check(shop, "--labels", fill_in(tmp_path / "check.csv", paths, labels))
    assert "on 9 labelled images" in done.stdout
    assert ("skip 1 of the first 10" in done.stderr) == warned


def test_picking_never_replaces_a_file(shop, tmp_path):
    (file := tmp_path / "check.csv").write_text("an hour of work")
    with pytest.raises(InputError, match="may hold your labels"):
        check(shop, "-o", file)
    assert file.read_text() == "an hour of work"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_sheet_is_read_as_spreadsheets_save_it(tmp_path, encoding, delimiter):
    text = (
        "My labels,,\r\nLabel,note,PATH\r\n'=red,,/moved/street/a.png\r\n"
        " alarm_clock ,dark,C:\\shop\\street\\b c.png\r\n,,\r\n3.0,,street/é.png\r\n"
        "CAFÉ,,street/d.png\r\nNA,,street/e.png\r\n"
    )
    (file := tmp_path / "check.csv").write_bytes(text.replace(",", delimiter).encode(encoding))
    assert read_sheet(file, ROWS, CLASSES) == {row: row for row in range(5)}


@pytest.mark.parametrize("delimiter", ";\t,")
@pytest.mark.parametrize("heading", ["", "label"])
def test_a_sheet_that_was_opened_in_one_column_is_read(tmp_path, delimiter, heading):
    cells = [
        ("path,label", heading),
        ("street/a.png,", "=red"),
        ('"street/f, g.png",', "café"),
        ("street/d.png,3", ""),  # typed after the comma
        ("street/e.png,", ""),
    ]
    with (file := tmp_path / "check.csv").open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, delimiter=delimiter).writerows(cells)
    assert read_sheet(file, ROWS | {"street/f, g.png": 5}, CLASSES) == {0: 0, 5: 3, 3: 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label;\nstreet/a.png,3;NA", "separators ',' and ';', and line 2 has a label after"),
        ("path,label\nstreet/a.png,cafe", "line 2: 'cafe' is not a class. Did you mean café?"),
        ("path,label\nstudio/a.png,3", "line 2: 'studio/a.png' is not among the target images"),
        ("path,label\nstreet/?.png,3", "save the file as CSV UTF-8"),
        ("path,label\nstreet/a.png,3\nstreet/a.png,NA", "line 3: an earlier line gives"),
        ("path,label\nstreet/a.png,?", "has no labels yet"),
        ("street/a.png,3", "no header line"),
    ],
)
def test_a_bad_sheet_is_refused_with_its_line(tmp_path, text, message):
    (file := tmp_path / "check.csv").write_text(text)
    with pytest.raises(InputError) as refusal:
        read_sheet(file, ROWS, CLASSES)
    assert message in str(refusal.value)


@pytest.mark.parametrize("right", [0, 31, 50])
def test_the_interval_of_an_accuracy_is_wilsons(right):
    expected = binomtest(right, 50).proportion_ci(method="wilson")
    assert accuracy_interval(np.arange(50) < right) == pytest.approx(100 * np.array(expected))


@pytest.mark.parametrize(("wins", "losses"), [(0.02, 0.0), (0.08, 0.02), (0.15, 0.3)])
def test_the_paired_interval_of_50_images_holds_the_true_gain(wins, losses):
    draws = np.random.default_rng(0).random((2000, 50))
    intervals = np.array([paired_interval(d > losses, d < 1 - wins) for d in draws])
    gain = 100 * (wins - losses)
    assert np.mean((intervals[:, 0] <= gain) & (gain <= intervals[:, 1])) >= 0.94
    assert np.diff(intervals).mean() < 2 * 2 * 100 * np.sqrt((wins + losses + 0.04) / 50)
