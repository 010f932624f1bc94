"""DomainNet: 345 classes in six styles, 586,575 images after its authors' cleaning."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from dabench.datasets.files.search import Files
from dabench.datasets.formats.class_folders import examples_in, find_domain_folder
from dabench.datasets.suite import Domain, Example, PublishedFile
from dabench.datasets.suites._domainbed import SIZE, domainbed_suite

# In the order of the publisher's labels, which is not a sort of the names.
CLASSES = tuple(Path(__file__).with_name("domainnet_classes.txt").read_text().split())
BASE = "http://csr.bu.edu/ftp/visda/2019/multi-source/"
PARTS = ("train", "test")
COUNTS = {
    "clipart": 33525 + 14604,
    "infograph": 36023 + 15582,
    "painting": 50416 + 21850,
    "quickdraw": 120750 + 51750,
    "real": 120906 + 52041,
    "sketch": 48212 + 20916,
}
SHA256 = {
    "clipart": "f8f248a3e8bbc9868c523ae24e6601b4c2ad102afc60c0efeb4f3255df22354d",
    "infograph": "891e14f476317e97b6f06d6498c11d0a5b8d0c8b57210765ed9beb072da611fa",
    "painting": "fa47e6d405503ea0286cabd767f176bd30e988b63ddd7b9db16cf030c9770015",
    "quickdraw": "9f37df2a8c3733703dbb35ad9964202a65f675ca30137756457537536b485d84",
    "real": "d7fe010b430c5b510f85d657d38c4a1924822695fabea4fef57bd00dba251d63",
    "sketch": "23a7dbae7016b343e934399beaa8a68728fb5e570ebe2c71df9b75cf91c499fc",
}


def read(files: Files, domain: str) -> Iterator[Example]:
    """The images of both cleaned lists. Without the lists, the whole folder, as in DomainBed."""
    folder = find_domain_folder(files, domain, CLASSES)
    lists = [_listed(files, f"{domain}_{part}.txt", folder) for part in PARTS]
    if not all(lists):
        if any(lists):
            files.warn(f"{domain} has only one of its two lists, so its whole folder is read.")
        yield from examples_in(files, folder, CLASSES)
        return
    for name in sorted(set().union(*lists)):
        yield Example(folder / name, name.split("/")[0], name=name)


def _listed(files: Files, list_name: str, folder: Path) -> list[str]:
    """The `<class>/<image>` of each line, or nothing if there is no such list."""

    def lists_this_folder(listing: Path) -> bool:  # TLlib's PACS has a `sketch_train.txt` too
        return any((folder / name).is_file() for name in _names_in(listing))

    listing = files.choose(list_name, fits=lists_this_folder, optional=True)
    return _names_in(listing) if listing else []


def _names_in(listing: Path) -> list[str]:
    lines = listing.read_text("utf-8-sig").splitlines()
    return [line.rsplit(maxsplit=1)[0].partition("/")[2] for line in lines if line.strip()]


def _files(domain: str) -> tuple[PublishedFile, ...]:
    folder = "groundtruth/" if domain in ("clipart", "painting") else ""
    archive = f"{domain}.zip"
    lists = (f"{domain}_{part}.txt" for part in PARTS)
    return (
        *(PublishedFile(name, urls=(f"{BASE}domainnet/txt/{name}",)) for name in lists),
        PublishedFile(archive, f"sha256:{SHA256[domain]}", (BASE + folder + archive,)),
    )


SUITE = domainbed_suite(
    "domainnet",
    "345 classes in six styles",
    CLASSES,
    (
        Domain(
            name,
            partial(read, domain=name),
            _files(name),
            {"train": count},
            homepage="http://ai.bu.edu/M3SDA/",
            licence="fair use, for non-commercial research and education",
            citation="Peng et al., Moment matching for multi-source domain adaptation, ICCV 2019",
            size=SIZE,
            encoding="jpeg",  # decoded, the six domains would take 88 GB
        )
        for name, count in COUNTS.items()
    ),
)
