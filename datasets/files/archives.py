"""Unpacking that stays inside its folder and within a stated size."""

import lzma
import sys
import zipfile
import zlib
from pathlib import Path

from dabench.errors import InputError

if sys.version_info >= (3, 12):
    import tarfile
else:  # Debian 12's Python has no extraction filters
    from backports import tarfile

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# An archive may unpack to this many times its size, plus the allowance.
GROWTH = 20
ALLOWANCE = 2**28
BLOCK = 4096  # bytes of disk that even an empty file takes
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)


class DamagedArchive(InputError):
    """The file is not a whole archive."""


def is_archive(path: str) -> bool:
    return path.lower().endswith(SUFFIXES) and Path(path).is_file()


def unpack(archive: Path, folder: Path) -> None:
    limit = ALLOWANCE + GROWTH * archive.stat().st_size
    total = 0

    def admit(name: str, size: int) -> None:
        nonlocal total
        total += max(size, BLOCK)
        if name.startswith("/") or ".." in name.split("/"):
            raise InputError(f"{archive} is refused: its entry '{name}' lies outside its folder.")
        if total > limit:
            raise InputError(
                f"{archive} is refused: it unpacks to more than {limit // 2**20:,} MB. "
                "If you trust it, unpack it yourself and give the folder."
            )

    def admit_member(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        admit(member.name, member.size)
        return tarfile.data_filter(member, destination)

    folder.mkdir(parents=True, exist_ok=True)
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for entry in zipped.infolist():
                    admit(entry.filename, entry.file_size)
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter=admit_member)
    except tarfile.FilterError as error:
        raise InputError(f"{archive} is refused: {error}.") from error
    except (*DAMAGE, RuntimeError) as error:  # RuntimeError: a zip with a password
        if getattr(error, "errno", None):  # a system error, such as a full disk
            raise InputError(f"Cannot unpack {archive}: {error}.") from error
        cause = str(error).partition("\n")[0].rstrip(":")
        raise DamagedArchive(
            f"Cannot unpack {archive}: {cause}. It may be cut short, or a web page saved in its "
            "place."
        ) from error
