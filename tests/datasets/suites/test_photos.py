"""Office-31 and DomainBed's five photo suites."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from dabench.datasets.loading.splits import split_source, split_target
from dabench.datasets.prepare.prepare import Options, prepare, prepare_each
from dabench.datasets.registry import built_in_suites, find_tasks
from dabench.datasets.store.store import Store
from dabench.datasets.suites import pacs
from dabench.errors import InputError
from support.stores import labels_by_name, make_store, numbered
from support.tiny_folders import CLASSES, IMAGES, SUITES, prepare_tiny, write_image, write_tiny

# Where the other tools keep a domain, within their data folders.
DOMAINBED = {
    "pacs/sketch": "PACS/sketch",
    "vlcs/labelme": "VLCS/LabelMe",
    "office_home/clipart": "office_home/Clipart",
    "office_home/real_world": "office_home/Real World",
    "terra_incognita/location_38": "terra_incognita/location_38",
    "domainnet/clipart": "domain_net/clipart",
    "domainnet/sketch": "domain_net/sketch",
}
TLLIB = {
    "office31/amazon": "office31/amazon/images",
    "pacs/sketch": "PACS/sketch",
    "office_home/clipart": "office-home/Clipart",
    "office_home/real_world": "office-home/Real_World",
    "domainnet/clipart": "domainnet/clipart",
    "domainnet/sketch": "domainnet/sketch",
}


def prepared(name, tmp_path, source):
    suite, domain = name.split("/")
    manifest = prepare(built_in_suites()[suite], domain, tmp_path / "data", source)
    return Store.open(tmp_path / "data", manifest)


@pytest.mark.parametrize("name", [name for name in SUITES if name != "visda"])  # see test_visda.py
def test_a_suite_prepares_from_its_publishers_layout(name, tmp_path):
    manifests = prepare_tiny(name, tmp_path / "data", tmp_path)
    assert len({manifest.fingerprint for manifest in manifests}) == len(manifests) >= 3
    for manifest in manifests:
        assert (manifest.counts, manifest.origin) == ({"train": IMAGES}, "modified")
        store = Store.open(tmp_path / "data", manifest)
        numbers = np.array([int(file.removesuffix(".jpg")[-2:]) for file in store.names])
        assert (store.labels == numbers % CLASSES).all()


@pytest.mark.parametrize(
    ("name", "kind"), [("office31/dslr", "gztar"), ("office_home/real_world", "zip")]
)
def test_an_archive_its_folder_and_its_content_give_the_same_domain(name, kind, tmp_path):
    root = write_tiny(name.split("/")[0], tmp_path)
    archive = tmp_path / shutil.make_archive(tmp_path / "downloads/set", kind, root)
    stores = [prepared(name, tmp_path, source) for source in (root, archive, archive.parent)]
    assert len({store.manifest.fingerprint for store in stores}) == 1


@pytest.fixture(scope="module")
def other_tools(tmp_path_factory):
    """Each domain has an image of up to seven classes, in a file that names its suite."""
    root = tmp_path_factory.mktemp("tools")
    for tool, folders in {"domainbed": DOMAINBED, "tllib": TLLIB}.items():
        for name, folder in folders.items():
            suite = built_in_suites()[name.split("/")[0]]
            for label in suite.classes[:7]:
                write_image(root / tool / folder / label / f"{suite.name}.jpg")
    (lists := root / "tllib/PACS/image_list").mkdir()
    for part in ("train", "test"):
        (lists / f"sketch_{part}.txt").write_text("sketch/dog/pacs.jpg 1\n")
    (root / "domainbed/another_dataset.zip").write_text("never opened")
    return root


@pytest.mark.parametrize(
    ("name", "folder"),
    [(name, f"domainbed/{folder}") for name, folder in DOMAINBED.items()]
    + [(name, f"tllib/{folder}") for name, folder in TLLIB.items()],
)
def test_another_tools_data_folder_is_read_at_any_level(name, folder, other_tools, tmp_path):
    suite, source = built_in_suites()[name.split("/")[0]], other_tools
    for level in folder.split("/"):
        store = prepared(name, tmp_path, source := source / level)
        assert labels_by_name(store) == {f"{c}/{suite.name}.jpg": c for c in suite.classes[:7]}


def test_the_sketches_of_pacs_do_not_pass_for_domainnets(other_tools, tmp_path):
    with pytest.raises(InputError, match="no folder 'sketch' with class folders"):
        prepared("domainnet/sketch", tmp_path, other_tools / "domainbed/PACS")


def test_a_missing_class_folder_and_stray_files_shift_no_label(tmp_path):
    for label in ("dog", "giraffe", "guitar", "person", "thumbnails", ".ipynb_checkpoints"):
        write_image(tmp_path / "photo" / label / "1.jpg", seed=label)
    for junk in ("dog/._1.jpg", "dog/Thumbs.db", "README.txt"):
        (tmp_path / "photo" / junk).write_text("junk")
    assert sorted(prepared("pacs/photo", tmp_path, tmp_path / "photo").labels) == [0, 2, 3, 6]


def test_domainnet_has_the_publishers_class_order_and_follows_tllibs_lists(tmp_path):
    names = ["cello/1.jpg", "cell_phone/2.jpg", "The_Eiffel_Tower/3.jpg", "tent/4.jpg"]
    for name in [*names, "tent/duplicate.jpg"]:
        write_image(tmp_path / "set/real" / name)
    (lists := tmp_path / "set/image_list").mkdir()
    for part, listed in {"train": names[:3], "test": names[3:]}.items():
        (lists / f"real_{part}.txt").write_text("".join(f"real/{n} 0\r\n" for n in listed) + "\n")
    store = prepared("domainnet/real", tmp_path, tmp_path / "set")
    label = dict(zip(store.names, store.labels, strict=True))
    assert sorted(label) == sorted(names)
    assert (label[names[1]] - label[names[0]], label[names[2]] - label[names[3]]) == (1, 1)
    assert (len(store.manifest.classes), store.manifest.encoding) == (345, "jpeg")


def test_a_camera_trap_frame_counts_once_for_each_class_on_it(tmp_path):
    root = write_tiny("terra_incognita", tmp_path)
    file = root / "eccv_18_annotation_files/train_annotations.json"
    table = json.loads(file.read_text())
    table["annotations"].append({"image_id": "38_00", "category_id": table["categories"][4]["id"]})
    file.write_text(json.dumps(table))
    store = prepared("terra_incognita/location_38", tmp_path, root)
    assert sorted(store.labels[store.names == "38_00.jpg"]) == [0, 4]

    file.write_text("{}")
    with pytest.raises(InputError, match="Cannot read terra_incognita/location_38"):
        prepared("terra_incognita/location_38", tmp_path, root)


def test_vlcs_keeps_its_cut_jpegs_and_names_other_bad_files(tmp_path):
    cut = write_image(tmp_path / "LabelMe/car/cut.jpg", size=(200, 200))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 3 // 4])
    assert len(prepared("vlcs/labelme", tmp_path, tmp_path / "LabelMe")) == 1
    cut.with_name("empty.jpg").touch()
    with pytest.raises(InputError, match=r"empty\.jpg"):
        prepared("vlcs/labelme", tmp_path, tmp_path / "LabelMe")


def test_pacs_leaves_out_its_known_bad_sketch_only_where_it_is_broken(tmp_path):
    write_image(tmp_path / "sketch/dog/1.png")
    known = write_image(tmp_path / "sketch" / pacs.BROKEN_IN_SOME_COPIES)
    assert len(prepared("pacs/sketch", tmp_path, tmp_path / "sketch")) == 2
    known.write_bytes(b"")
    assert len(prepared("pacs/sketch", tmp_path, tmp_path / "sketch")) == 1


@pytest.mark.parametrize(
    ("name", "tasks", "sizes"),
    [
        ("office31", 6, [90, 10, 100, 100]),
        *((name, 4, [80, 20, 80, 80]) for name in SUITES[1:5]),
        ("domainnet", 6, [80, 20, 80, 80]),
    ],
)
def test_a_suite_has_its_papers_tasks_and_scores_the_adapted_images(name, tasks, sizes, tmp_path):
    suite, found = find_tasks(name, tmp_path)
    store, protocol = make_store(tmp_path, numbered(100)), suite.protocols[suite.recipe.protocol]
    parts = split_source(store, protocol, 0) + split_target(store, protocol, 0)
    assert (len(found), list(map(len, parts))) == (tasks, sizes)
    assert (parts[2].rows == parts[3].rows).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("office31", {"amazon": 2817, "dslr": 498, "webcam": 795}),
        ("pacs", {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}),
        ("vlcs", {"caltech101": 55, "labelme": 77, "sun09": 55}),
    ],
)
def test_a_real_copy_gives_its_counts_and_is_marked(name, counts, real_data, tmp_path):
    suite = built_in_suites()[name]
    thumbnails = replace(suite, domains=[replace(domain, size=8) for domain in suite.domains])
    outcomes = prepare_each(thumbnails, counts, tmp_path, real_data / name, Options())
    found = {m.domain: (m.counts["train"], m.origin) for m in outcomes}
    assert found == {domain: (count, "modified") for domain, count in counts.items()}
