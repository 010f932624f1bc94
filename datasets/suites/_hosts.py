"""The addresses of files on the hosts that several suites use."""

from dabench.datasets.suite import PublishedFile


def on_drive(name: str, checksum: str, *places: str) -> PublishedFile:
    """Each place is a file's id on Google Drive. An old one needs its key too: `ID KEY`."""
    urls, pages = [], []
    for file, *keys in map(str.split, places):
        key = "".join(f"&resourcekey={key}" for key in keys)
        urls.append(
            f"https://drive.usercontent.google.com/download?id={file}&export=download&confirm=t{key}"
        )
        pages.append(f"https://drive.google.com/file/d/{file}/view?usp=sharing{key}")
    return PublishedFile(name, checksum, tuple(urls), pages[0])


def on_github(repository: str, commit: str) -> PublishedFile:
    """A commit's files never change. GitHub's archive of them may, so it has no checksum."""
    return PublishedFile(
        f"{repository.partition('/')[2]}-{commit[:8]}.tar.gz",
        urls=(f"https://github.com/{repository}/archive/{commit}.tar.gz",),
    )
