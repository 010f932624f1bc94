import csv
import tempfile
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dabench.datasets.user.layout import read_path
from dabench.datasets.user.table import DELIMITERS
from dabench.errors import InputError
from support.own_images import write_folders
from support.tiny_folders import write_image


@pytest.fixture
def text(root):
    rows = write_folders(root, classes=("café", "dog"))
    return "path,label,domain\n" + "".join(",".join(row) + "\n" for row in rows)


def each_line(form):
    return lambda text: "".join(form.format(*line.split(",")) for line in text.splitlines())


EDITS = {
    "plain": str,
    "semicolons": each_line("{};{};{}\r\n"),
    "tabs": each_line("{}\t{}\t{}\r"),
    "quotes": each_line('"{}","{}","{}"\n'),
    "spaces": each_line(" {} , {} , {} \n"),
    "other order and more columns": each_line("note,{2},{0},{1},,\n"),
    "empty rows": each_line("{},{},{}\n,,\n\n"),
    "other names": lambda text: text.replace("path,label,domain", "File Name,Class,DOMAIN"),
    "title": "sep=,\nMy pets,,\n\n{}".format,
    "comment": "{}# checked twice\n".format,
    "joined": lambda text: text * 2,
    "backslashes": lambda text: text.replace("/", "\\"),
    "paths within the domain": lambda text: text.replace("\na/", "\n").replace("\nb/", "\n"),
    "accents apart": lambda text: unicodedata.normalize("NFD", text),
    "full-width letters": lambda text: text.replace(",dog,b", ",\uff44og,\uff42"),
    "invisible characters": lambda text: text.replace(",dog,", ",dog\0\u200b,", 1),
    "capitals": lambda text: text.replace(",dog,b", ",Dog,B"),
}


@pytest.mark.parametrize(
    ("edit", "encoding"),
    [(edit, "utf-8") for edit in EDITS]
    + [("semicolons", encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")],
)
def test_a_table_gives_the_suite_of_the_folders_however_it_was_saved(
    edit, encoding, root, text, add
):
    expected = add(root).fingerprints
    (root / "set.csv").write_bytes(EDITS[edit](text).encode(encoding))
    assert add(root / "set.csv").fingerprints == expected


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(
    names=st.lists(st.text("ab ,;|\"'#éñßÅ猫犬кот", max_size=8), min_size=1, max_size=4),
    delimiter=st.sampled_from(DELIMITERS),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_a_csv_writer_wrote_is_read_back(names, delimiter, quoting, encoding):
    rows = [(f"{name}.png".strip(), f"x{name}y", "a") for name in names]
    with tempfile.TemporaryDirectory() as folder:
        with (file := Path(folder, "set.csv")).open("w", encoding=encoding, newline="") as stream:
            writer = csv.writer(stream, delimiter=delimiter, quoting=quoting)
            writer.writerows([("path", "label", "domain"), *rows])
        images = read_path(file, Path(folder)).images
        assert [(image.path.name, image.label, image.domain) for image in images] == rows


def test_a_folder_with_a_table_is_read_by_it_and_says_so(root, text, add):
    write_image(root / "a/dog/in no table.png")
    (root / "set.csv").write_text(text)
    added = add(root)
    assert added.counts["a"] == {"train": 4}
    assert "set.csv" in added.warnings[0]


def test_numbers_that_a_spreadsheet_rewrote_are_the_same_classes(root, text, add):
    for typed, saved in {"café,a": "10,a", "café,b": "10.0,b", ",dog,": ",2,"}.items():
        text = text.replace(typed, saved)
    (root / "set.csv").write_text(text)
    assert add(root / "set.csv").classes == ["2", "10"]


@pytest.mark.parametrize("blank", ["", "NA", "-1", "?"])
def test_a_domain_of_blank_labels_is_unlabelled(blank, root, text, add):
    text = text.replace(",café,b", f",{blank},b").replace(",dog,b", f",{blank},b")
    (root / "set.csv").write_text(text)
    assert add(root / "set.csv").stores["b"].labels.tolist() == [-1] * 4


def test_a_split_column_marks_the_test_images(root, text, add):
    text = text.replace("domain", "domain,split").replace("1.png,dog,b", "1.png,dog,b,Test")
    (root / "set.csv").write_text(text)
    assert add(root / "set.csv").counts["b"] == {"train": 3, "test": 1}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("path,label,domain\n", "", "no header line with the columns"),
        (",domain", ",site", "no header line with the columns"),
        (",domain", ",domain,label", "two 'label' columns"),
        ("0.png,dog,a", "0.png,dog, big,a", "line 4 has more fields"),
        ("0.png,dog,a", "0.png,dog", "line 4 has no domain"),
        ("0.png,dog,a", '0.png,"dog,a', "line 4"),
        ("a/dog/0.png", "a/dog/0", "line 4: the path 'a/dog/0'"),
        ("a/dog/0.png", "a/café/0.png", "two labels or splits: .*line 2 and .*line 4"),
        ("a/dog/0.png", "a/dog/absent.png", "absent.png: No such file"),
    ],
)
def test_a_bad_table_is_explained(old, new, message, root, text, add):
    (root / "set.csv").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=message):
        add(root / "set.csv")


def test_a_workbook_is_not_taken_for_a_table(root, add):
    (root / "set.xlsx").write_bytes(b"PK\3\4")
    with pytest.raises(InputError, match=r"not a folder, an archive, a \.csv table"):
        add(root / "set.xlsx")


def write_numbered(root, labels):
    rows = write_folders(root, classes="xyz")
    lines = [f"{path},{label},{of}\n" for (path, _, of), label in zip(rows, labels, strict=True)]
    (root / "set.csv").write_text("path,label,domain\n" + "".join(lines))
    return root / "set.csv"


def test_numbers_in_exponent_form_are_plain_classes(root, add):
    labels = [f"{number:.2E}" for number in (0, 0, 1, 1, 12, 12)] + [0, 0, 1, 1, 12, 12]
    assert add(write_numbered(root, labels)).classes == ["0", "1", "12"]


@pytest.mark.parametrize("slip", ["inf", "about 0", "#DIV/0!", "1.5"])
def test_a_slip_among_numbered_classes_is_named(slip, root, add):
    with pytest.raises(InputError, match=f"line 3 .*{slip}"):
        add(write_numbered(root, [0, slip, *"1122001122"]))


def test_a_named_class_may_stand_beside_numbered_ones(root, add):
    assert add(write_numbered(root, [0, 1, 2, 2, "blank", 0] * 2)).classes == [*"012", "blank"]


def test_a_table_per_split_is_one_suite_and_any_other_pair_is_a_choice(root, text, add):
    header, *lines = text.splitlines(keepends=True)
    (root / "train.csv").write_text("".join([header, *lines[::2]]))
    (root / "test.csv").write_text("".join([header, *lines[1::2]]))
    assert add(root).counts["a"] == {"train": 2, "test": 2}
    (root / "test.csv").rename(root / "old.csv")
    with pytest.raises(InputError, match=r"old\.csv and .*train\.csv both list images"):
        add(root)
