import shutil
import unicodedata
from functools import partial

import pytest

from dabench.errors import InputError
from support.own_images import write_folders
from support.stores import labels_by_name
from support.tiny_folders import write_image

CLASSES = ("Alarm Clock", "café", "mug")


@pytest.fixture
def rows(root):
    return write_folders(root, ("Art", "Real World"), CLASSES)


def write_lists(folder, rows, line="{path} {number}\n", first=0, edit=str, encoding="utf-8"):
    folder.mkdir(exist_ok=True)
    for domain in {domain for _, _, domain in rows}:
        text = "".join(
            line.format(path=path, name=name, number=CLASSES.index(name) + first)
            for path, name, of in rows
            if of == domain
        )
        (folder / f"{domain}.txt").write_bytes(edit(text).encode(encoding))


FORMS = {
    "plain": {},
    "notepad": {"line": "{path} {number}\r\n", "edit": "{}\r\n".format, "encoding": "utf-8-sig"},
    "from one": {"first": 1},
    "utf-16": {"encoding": "utf-16"},
    "windows-1252": {"encoding": "cp1252"},
    "old mac": {"line": "{path} {number}\r"},
    "tabs and spaces": {"line": "  {path}\t{number} \n\n"},
    "commas and quotes": {"line": '"{path}",{number}\n'},
    "floats": {"line": "{path} {number}.0\n"},
    "numpy": {"line": "{path} {number:.18e}\n"},
    "accents apart": {"edit": partial(unicodedata.normalize, "NFD")},
    "names": {"line": "{path} {name}\n"},
    "backslashes": {"edit": lambda text: text.replace("/", "\\")},
    "dot slash": {"line": "./{path} {number}\n"},
    "header and comment": {"edit": "# my images\npath label\n{}".format},
    "twice": {"edit": lambda text: text * 2},
    "no last newline": {"edit": str.rstrip},
}


@pytest.mark.parametrize("form", FORMS)
def test_lists_give_the_suite_of_the_folders_however_they_were_saved(form, root, rows, add):
    expected = add(root).fingerprints
    write_image(root / "Art/mug/in no list.png")
    write_lists(root, rows, **FORMS[form])
    assert add(root).fingerprints == expected


def test_lists_may_lie_in_tllibs_folder_or_in_an_archive(root, rows, add, tmp_path):
    expected = add(root).fingerprints
    write_image(root / "Art/mug/in no list.png")
    write_lists(root / "image_list", rows)
    shutil.copy(root / "image_list/Art.txt", root / "image_list/Art_all.txt")
    archive = tmp_path / shutil.make_archive(tmp_path / "mine", "gztar", tmp_path, root.name)
    assert [add(p).fingerprints for p in (root, root / "image_list", archive)] == [expected] * 3


@pytest.mark.parametrize("start", ["", "./", "{}/", "../images of mine/"])
def test_one_list_takes_the_domains_from_its_paths(start, root, rows, add):
    expected = add(root).fingerprints
    lines = [f"{start.format(root)}{path} {CLASSES.index(name)}\n" for path, name, _ in rows]
    (root / "everything.txt").write_text("".join(lines))
    assert add(root / "everything.txt").fingerprints == expected


def test_a_list_from_one_beside_a_list_from_zero_shifts_no_label(root, rows, add):
    expected = add(root).fingerprints
    write_lists(root, rows[:6])
    write_lists(root, rows[6:], first=1)
    assert add(root).fingerprints == expected


def write_flat(root, **labels):
    """A list for each name, of images that lie in one folder."""
    for name, numbers in labels.items():
        files = [write_image(root / "all" / f"{name} {i}.png") for i in range(len(numbers))]
        lines = [f"all/{file.name} {n}\n" for file, n in zip(files, numbers, strict=True)]
        (root / f"{name}.txt").write_text("".join(lines))


def test_training_and_test_lists_that_lack_different_labels_give_four_classes(root, add):
    write_flat(root, painting_train=[0, 1, 3], painting_test=[0, 2, 3], real=[0, 1, 3])
    added = add(root)
    assert added.classes == ["0", "1", "2", "3"]
    assert labels_by_name(added.stores["painting"])["all/painting_test 1.png"] == "2"
    assert "mine/painting has no train images of 2." in added.warnings
    assert "mine/painting has no test images of 1." in added.warnings


def test_labels_from_one_make_no_empty_class(root, add):
    write_flat(root, a=[1, 2, 10], b=[1, 2, 10])
    assert sorted(add(root).stores["b"].labels) == [0, 1, 2]


def test_lists_that_start_apart_are_refused_where_no_folder_tells(root, add):
    write_flat(root, a=[0, 1, 2], b=[1, 2, 3])
    with pytest.raises(InputError, match=r"from 0 to 2 in .*a\.txt, and from 1 to 3 in .*b\.txt"):
        add(root)


@pytest.mark.parametrize("label", ["", "-1"])
def test_a_list_without_labels_is_an_unlabelled_domain(label, root, add):
    write_flat(root, a=[0, 1], b=[label] * 3)
    assert add(root).stores["b"].labels.tolist() == [-1] * 3


def test_a_class_with_two_numbers_is_refused(root, rows, add):
    write_lists(root, rows[:6])
    write_lists(root, rows[6:], edit=lambda text: text.replace(" 2\n", " 7\n"))
    with pytest.raises(InputError, match=r"'mug' have the label 2 in .*, and 7 in"):
        add(root)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Art/mug 2", "line 7 is not an image's path and its label"),
        ("Art/mug/new.png two", "line 7 has the label 'two'"),
        ("Art/mug/new.png 2.5", "line 7 has the label '2.5'"),
        ("Art/mug/new.png 2 17", "line 7 has several labels"),
        ("Art/mug/0.png 1", "two labels or splits: .*line 5 and .*line 7"),
        ("Art/mug/absent.png 2", "absent.png: No such file"),
    ],
)
def test_a_bad_line_is_named(line, message, root, rows, add):
    write_lists(root, rows)
    write_image(root / "Art/mug/new.png")
    with (root / "Art.txt").open("a") as file:
        file.write(line)
    with pytest.raises(InputError, match=message):
        add(root)


@pytest.mark.parametrize("start", ["/home/ana/sets/", "D:\\sets\\", "../../data/", "./data/set/"])
def test_another_machines_paths_are_found_by_their_ends(start, root, rows, add):
    expected = add(root).fingerprints
    write_lists(root, rows, line=start + "{path} {number}\n")
    added = add(root)
    assert added.fingerprints == expected and "without that start" in added.warnings[0]
    (root / "both.txt").write_text("".join(file.read_text() for file in root.glob("*.txt")))
    lines = "".join(f"{start}{','.join(row)}\n" for row in rows)
    (root / "set.csv").write_text(f"path,label,domain\n{lines}")
    assert [add(root / name).fingerprints for name in ("both.txt", "set.csv")] == [expected] * 2


def test_lists_whose_images_are_all_missing_are_one_error(root, rows, add):
    write_lists(root, rows, line="/gone/{path}.png {number}\n")
    with pytest.raises(InputError, match=r"None of the 6 images in .*Art\.txt exists") as error:
        add(root)
    assert len(str(error.value).splitlines()) == 3


def test_a_class_folder_that_no_list_names_is_reported(root, rows, add):
    write_lists(root, [row for row in rows if row[1] != "mug"])
    assert (
        f"Images in {root}/Art/mug, {root}/Real World/mug are left out (4)" in add(root).warnings[1]
    )


def test_a_list_inside_each_domains_folder_gives_its_labels(root, add):
    for domain, lists in {"render": ["image_list"], "test": ["train", "test"]}.items():
        for name in lists:
            paths = [f"{name}{i // 2}/{i}.png" for i in range(4)]
            for path in paths:
                write_image(root / domain / path, seed=domain + path)
            lines = [f"{path} {i % 2}\n" for i, path in enumerate(paths)]
            (root / domain / f"{name}.txt").write_text("".join(lines))
    added = add(root)
    assert added.counts == {"render": {"train": 4}, "test": {"train": 4, "test": 4}}
    assert labels_by_name(added.stores["test"])["test/train1/3.png"] == "1"
