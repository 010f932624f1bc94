"""`dabench data …`, through the entry point."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from dabench.datasets.sheet import GAP, LEFT, PER_CELL, TILE, TOP
from support.own_images import write_folders
from support.tiny_folders import write_image, write_tiny


def test_list_shows_state_counts_licence_and_citation_and_writes_nothing(data, tmp_path):
    out = data("list").out
    assert re.search(r"pacs/sketch +missing +3,929", out)
    assert "Cite: Saenko" in out and "Licence: CDLA-Permissive 1.0" in out
    assert not list(tmp_path.iterdir())


def test_prepare_marks_a_subset_and_list_carries_the_mark(data, tmp_path):
    out, err = data("prepare", "Office31/DSLR", "--from", write_tiny("office31", tmp_path))
    assert re.search(r"office31/dslr +modified +12 ", out)
    assert "12 train images, where 498 were published" in err
    states = json.loads(data("list", "office31", "--json").out)
    assert [state["state"] for state in states] == ["missing", "modified", "missing"]
    assert states[1]["manifest"]["counts"] == {"train": 12}


def test_the_published_count_makes_no_data_official(data, tmp_path):
    image = write_image(tmp_path / "1.png", size=(1, 1))
    (tmp_path / "dslr/images/mug").mkdir(parents=True)
    for i in range(498):
        (tmp_path / f"dslr/images/mug/{i}.png").hardlink_to(image)
    out, _ = data("prepare", "office31/dslr", "--from", "dslr")
    assert re.search(r"office31/dslr +modified +498 ", out)


def test_prepare_takes_the_domains_that_are_there_and_names_the_others(data, tmp_path):
    shutil.rmtree((root := write_tiny("vlcs", tmp_path)) / "VLCS/VOC2007")
    out, err = data("prepare", "vlcs", "--from", root)
    assert out.count("vlcs/") == 3
    assert "1 of 4 domains were not prepared" in err and "voc2007" in err
    assert "voc2007" in data("prepare", "vlcs/voc2007", "--from", root, code=2).err


def test_prepare_without_a_direct_download_says_once_what_to_do(data):
    out, err = data("prepare", "digits/syn_numbers", code=2)
    assert (out, err.count("dabench data prepare digits/syn_numbers --from PATH")) == ("", 1)


def test_add_names_unreadable_images_then_skips_them_on_request(data, tmp_path):
    write_folders(tmp_path / "pets")
    (tmp_path / "pets/b/cat/[bold].png").touch()
    assert "[bold].png" in data("add", "My-Pets", "pets", code=2).err
    out, err = data("add", "My-Pets", "pets", "--skip-unreadable")
    assert re.search(r"my_pets/b +user +4 +2 +8×8×3 +\d+ +\d+–\d+", out)
    assert "Classes: cat, dog" in err and "-d my_pets/b:a" in err
    assert data("list", "my_pets/b").out.count("my_pets/") == 1
    assert "my_pets/b" in data("list").out
    assert "dabench data add my_pets" in data("prepare", "my_pets", "--from", "pets", code=2).err


def test_show_draws_a_column_a_domain_and_a_row_a_class(data, tmp_path):
    colours = {"a/cat": (255, 0, 0), "a/dog": (0, 255, 0), "b/dog": (0, 0, 255), "c": (9, 9, 9)}
    for folder, colour in colours.items():
        (tmp_path / "pets" / folder).mkdir(parents=True)
        Image.new("RGB", (8, 8), colour).save(tmp_path / "pets" / folder / "1.png")
    data("add", "pets", "pets")
    assert data("show", "pets").out == "pets.png\n"
    sheet = np.asarray(Image.open("pets.png"))
    cells = sheet[TOP + 9 :: TILE + 2, LEFT + 9 :: PER_CELL * TILE + GAP]
    assert cells.shape == (3, 3, 3)
    assert list(map(tuple, cells[[0, 1, 1, 2], [0, 0, 1, 2]])) == list(colours.values())
    assert (cells[0, 1] == sheet[0, 0]).all()
    assert "Cannot write" in data("show", "pets", "-o", "absent/sheet.png", code=2).err


def test_show_can_augment_as_training_does(data, tmp_path):
    data("prepare", "pacs/photo", "--from", write_tiny("pacs", tmp_path))
    data("show", "pacs", "-o", "plain.png")
    data("show", "pacs/photo", "--augmented", "-o", "augmented.png")
    plain, augmented = (np.asarray(Image.open(name)) for name in ("plain.png", "augmented.png"))
    assert plain.shape == augmented.shape and (plain != augmented).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["list", "offce31"], "Did you mean 'office31'"),
        (["show", "pacs"], "pacs is not prepared. Run: dabench data prepare pacs"),
        (["prepare", "pacs", "--from", "absent"], "does not exist"),
        (["add", "mine", "absent"], "does not exist"),
        (["list", "--data-dir", "gs://bucket"], "a folder or an s3:// URI"),
    ],
)
def test_bad_input_is_a_message_and_exit_code_two(arguments, message, data):
    assert message in data(*arguments, code=2).err
