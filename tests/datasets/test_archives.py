import io
import tarfile
import zipfile

import numpy as np
import pytest

from dabench.datasets.files import archives
from dabench.datasets.files.archives import SUFFIXES, unpack
from dabench.errors import InputError

CONTENT = np.random.RandomState(0).bytes(5000)


def pack(archive, entries):
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
            for name, content in entries.items():
                zipped.writestr(name, content)
        return archive
    compression = {".tar": "", ".tgz": "gz"}.get(archive.suffix, archive.suffix[1:])
    with tarfile.open(archive, f"w:{compression}") as tar:
        for name, content in entries.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_whole_archive_unpacks(suffix, tmp_path):
    unpack(pack(tmp_path / f"a{suffix}", {"top/a b.txt": CONTENT}), tmp_path / "out")
    assert (tmp_path / "out/top/a b.txt").read_bytes() == CONTENT


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("content", [None, b"<html>Quota exceeded</html>", b""])
def test_a_cut_archive_or_a_page_in_its_place_is_refused(suffix, content, tmp_path):
    archive = pack(tmp_path / f"a{suffix}", {"a.txt": CONTENT})
    archive.write_bytes(archive.read_bytes()[:2500] if content is None else content)
    with pytest.raises(InputError, match="cut short, or a web page"):
        unpack(archive, tmp_path / "out")


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
@pytest.mark.parametrize("name", ["../escaped", "top/../../escaped", "{}/escaped"])
def test_an_entry_cannot_leave_the_folder(suffix, name, tmp_path):
    archive = pack(tmp_path / f"a{suffix}", {name.format(tmp_path): b"x"})
    with pytest.raises(InputError, match="outside its folder"):
        unpack(archive, tmp_path / "out")
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
@pytest.mark.parametrize("target", ["../mine.txt", "{}/mine.txt"])
def test_a_link_cannot_lead_out_of_the_folder(kind, target, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    link, file = tarfile.TarInfo("link"), tarfile.TarInfo("link")
    link.type, link.linkname = kind, target.format(tmp_path)
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(link)
        tar.addfile(file)
    with pytest.raises(InputError, match="is refused"):
        unpack(tmp_path / "a.tar", tmp_path / "out")
    assert (tmp_path / "mine.txt").read_text() == "mine"


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_an_archive_is_refused_before_it_unpacks_past_the_limit(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALLOWANCE", 2**20)
    archive = pack(tmp_path / f"a{suffix}", {"zeros": bytes(2**21)})
    with pytest.raises(InputError, match="unpacks to more than 1 MB"):
        unpack(archive, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_a_flood_of_empty_files_counts_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALLOWANCE", 0)
    with pytest.raises(InputError, match="unpacks to more than"):
        unpack(pack(tmp_path / "a.zip", dict.fromkeys(map(str, range(200)), b"")), tmp_path / "out")
