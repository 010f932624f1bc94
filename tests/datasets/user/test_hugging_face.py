"""Hugging Face's image folders and Parquet files."""

import json
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dabench.errors import InputError
from support.own_images import write_folders
from support.stores import labels_by_name
from support.tiny_folders import write_image

CLASSES, DOMAINS = ("cat", "dog"), ("rain", "sun")


@pytest.fixture
def images(tmp_path):
    """Per image: its file, class, domain and split."""
    folders = [f"{domain}/{split}" for domain in DOMAINS for split in ("train", "test")]
    rows = write_folders(tmp_path / "plain", folders, CLASSES)
    return [(tmp_path / "plain" / path, name, *folder.split("/")) for path, name, folder in rows]


@pytest.fixture
def expected(images, add, tmp_path):
    return add(tmp_path / "plain").fingerprints


def write_table(file, rows, metadata=None):
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows, metadata=metadata), file)
    elif file.suffix == ".jsonl":
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        file.write_text("\n".join(map(",".join, [rows[0], *(row.values() for row in rows)])))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
@pytest.mark.parametrize(
    "layout", ["{split}", "data/{split}", "{domain}/{split}", "{split}/{domain}"]
)
def test_an_image_folder_with_metadata_gives_the_suite(layout, suffix, root, images, expected, add):
    tables = {}
    for number, (path, name, domain, split) in enumerate(images):
        folder = root / layout.format(domain=domain, split=split)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{number}.png")
        row = {"file_name": f"{number}.png", "label": name}
        tables.setdefault(folder, []).append(
            row if "domain" in layout else row | {"domain": domain}
        )
    for folder, rows in tables.items():
        write_table(folder / f"metadata{suffix}", rows)
    added = add(root)
    assert added.fingerprints == expected
    assert len(added.warnings) == 1 and f"metadata{suffix}" in added.warnings[0]


def write_shards(root, images, layout, column="image"):
    """Labels and domains are numbers, with their names in the schema, not in sorted order."""
    names = {"label": CLASSES[::-1], "domain": DOMAINS[::-1]}
    features = {key: {"names": value, "_type": "ClassLabel"} for key, value in names.items()}
    shards = {}
    for number, (path, name, domain, split) in enumerate(images):
        row = {
            column: {"bytes": path.read_bytes(), "path": None},
            "label": names["label"].index(name),
        }
        row |= {} if "domain" in layout else {"domain": names["domain"].index(domain)}
        shard = layout.format(domain=domain, split=split, shard=f"{number % 2:05}")
        shards.setdefault(root / f"{shard}.parquet", []).append(row)
    for file, rows in shards.items():
        write_table(file, rows, {"huggingface": json.dumps({"info": {"features": features}})})
    return list(shards)


@pytest.mark.parametrize(
    ("layout", "column"),
    [
        ("data/{split}-{shard}-of-00002", "image"),
        ("{domain}/{split}-{shard}-of-00002-1a2b3c4d", "img"),
        ("data/{domain}_{split}-{shard}-of-00002", "picture"),
        ("{domain}/{split}/{shard}", "image"),
    ],
)
def test_images_inside_parquet_give_the_suite(layout, column, root, images, expected, add):
    write_shards(root, images, layout, column)
    write_image(root / "teaser.png")
    added = add(root)
    assert (added.fingerprints, len(added.warnings)) == (expected, 1)


def test_one_parquet_file_can_be_given_and_its_bad_rows_are_named(root, images, add):
    images[2][0].write_bytes(b"not an image")
    [file] = write_shards(root, images, "all")
    with pytest.raises(InputError, match=re.escape(f"{file}/row 3.png: empty")):
        add(file)
    store = add(file, skip_unreadable=True).stores["rain"]
    assert (len(store), labels_by_name(store)["all.parquet/row 4.png"]) == (7, "dog")


def test_a_damaged_shard_is_named(root, images, add):
    file = write_shards(root, images, "data/{split}-{shard}")[1]
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match=re.escape(f"{file}: cannot be read as Parquet")):
        add(root)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"label": 0, "style": "a"}, r"columns path, label and domain.*path, label, style"),
        ({"label": [0, 1], "domain": "a"}, "row 1 has several values"),
    ],
)
def test_parquet_that_makes_no_suite_is_explained(cells, message, root, add):
    write_table(root / "data/train.parquet", [{"image": {"bytes": b"", "path": ""}} | cells])
    with pytest.raises(InputError, match=message):
        add(root)


def test_the_manuals_conversion_of_a_table_without_paths_works(root, add, monkeypatch):
    lines = [",patient,node,x_coord,y_coord,tumor,slide,center,split"]
    for i in range(4):
        patch = f"patch_patient_004_node_{i}_x_32_y_64.png"
        write_image(root / f"patches/patient_004_node_{i}/{patch}")
        lines.append(f"{i},004,{i},32,64,{i % 2},0,{i // 2},0")
    (root / "metadata.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=r"(?s)patient, node.*own-images\.md"):
        add(root / "metadata.csv")
    manual = (Path(__file__).parents[3] / "docs/own-images.md").read_text()
    monkeypatch.chdir(root)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    assert add(root / "images.csv").counts == {"0": {"train": 2}, "1": {"train": 2}}


def test_two_classes_of_one_name_stay_apart_and_unlabeled_is_no_class(root, images, add):
    feature = {"names": ["crane", "dog", "crane", "_unlabeled"], "_type": "ClassLabel"}
    rows = [
        {"image": {"bytes": path.read_bytes()}, "label": n, "domain": "rain" if n < 3 else "sun"}
        for n, (path, *_) in enumerate(images[:4])
    ]
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    write_table(root / "train.parquet", rows, metadata)
    added = add(root)
    assert added.classes == ["crane (0)", "crane (2)", "dog"]
    assert not added.stores["sun"].manifest.labelled
