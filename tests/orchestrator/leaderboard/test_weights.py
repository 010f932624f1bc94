from dataclasses import replace

import pytest

from dabench.orchestrator.display.view import lay_out
from dabench.orchestrator.report.page import render

DINO = {"backbone": "hf:facebook/dinov2-small#0123abcd", "weights": "d" * 16}
RESNET = {"backbone": "resnet50", "weights": "5" * 16}
NAMES = {"d" * 16: "facebook/dinov2-small", "5" * 16: "<b>&.pt"}


@pytest.fixture
def mixed(grid):
    grid.row("source_only", [70, 71], **RESNET).row("dann", [80, 81], **RESNET)
    grid.row("coral", [60, 61], **RESNET)
    grid.row("dann", [95, 96], variant="big", **DINO)
    grid.entries = [replace(e, weights_name=NAMES[e.hparams.loop.weights]) for e in grid.entries]
    return grid.save()


def test_a_row_on_other_weights_has_no_gain_and_its_columns_name_them(mixed):
    table = mixed.tables().under()
    assert list(table.mark) == ["", "", "", "best"]
    assert list(table.baseline) == ["", "source_only", "source_only", ""]
    assert list(table.weights_name) == [*["<b>&.pt"] * 3, "facebook/dinov2-small"]
    assert set(mixed.tables().trials.weights_name) == set(NAMES.values())


@pytest.mark.parametrize(
    ("suffix", "file"), [("", "<b>&.pt"), ("md", r"\<b\>\&.pt"), ("tex", r"b\textgreater{}\&.pt")]
)
def test_every_table_names_the_weights(suffix, file, mixed, command, tmp_path):
    if suffix:
        command("export", "-o", path := tmp_path / f"table.{suffix}")
    text = " ".join((path.read_text() if suffix else command("show")).split())
    assert f"{file} (55555555)" in text and "from facebook/dinov2-small (dddddddd)" in text
    assert text.count("facebook/dinov2-small") == 1


def test_the_report_names_them_too(mixed):
    page = render(mixed.tables())
    assert "resnet50 from &lt;b&gt;&amp;.pt (55555555)" in page and "Pretraining may" in page


def test_an_old_grid_shows_the_fingerprint_and_a_random_start_needs_no_note(grid):
    def notes():
        return " ".join(lay_out(grid.tables())[0].notes)

    grid.row("source_only", [70])
    assert "Pretrain" not in notes()
    grid.row("dann", [70], **RESNET)
    assert "resnet50 from an unrecorded source (55555555)" in notes()
