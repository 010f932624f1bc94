"""A user's images, and the suite that `data add` makes of them."""

from dabench.datasets.store.store import Store, class_warnings
from dabench.datasets.user.add import add_suite
from dabench.log import warnings_to
from support.tiny_folders import write_image


def write_folders(root, domains=("a", "b"), classes=("cat", "dog"), each=2):
    """Returns each image's path within `root`, its class and its domain."""
    rows = [
        (f"{domain}/{name}/{i}.png", name, domain)
        for domain in domains
        for name in classes
        for i in range(each)
    ]
    for path, _, _ in rows:
        write_image(root / path, seed=path, size=(8, 8))
    return rows


class Added:
    def __init__(self, path, data_dir, **options):
        self.warnings = []
        with warnings_to(self.warnings.append):
            manifests = add_suite("mine", path, data_dir, **options)
        self.warnings += class_warnings(manifests)
        self.classes = manifests[0].classes
        self.stores = {m.domain: Store.open(data_dir, m) for m in manifests}
        self.counts = {m.domain: m.counts for m in manifests}
        # Equal fingerprints mean equal classes, pixels, labels and splits.
        self.fingerprints = {m.domain: m.fingerprint for m in manifests}
