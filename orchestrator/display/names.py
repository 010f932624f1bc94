"""How tables spell methods, tasks and networks: as users type them, or as papers print them."""

import re

from dabench.orchestrator.leaderboard.scores import AVERAGE, Score
from dabench.setting import Setting

SUITES = {
    "quickstart": "Quickstart",
    "digits": "Digits",
    "signs": "Traffic signs",
    "office31": "Office-31",
    "office_home": "Office-Home",
    "terra_incognita": "TerraIncognita",
    "domainnet": "DomainNet",
    "rotated_mnist": "Rotated MNIST",
    "colored_mnist": "Colored MNIST",
    "visda": "VisDA-2017",
    "five_suites": "Mean of the five suites",
    **{name: name.upper() for name in ("linemod", "nyud", "pacs", "vlcs")},
}
DOMAINS = {  # by suite. Any other domain of a built-in suite is written with a capital letter.
    "digits": {
        **{name: name.upper() for name in ("mnist", "usps", "svhn")},
        **{"mnist_m": "MNIST-M", "mnist_bsds": "MNIST-BSDS", "syn_numbers": "Syn Numbers"},
    },
    "signs": {"syn_signs": "Syn Signs", "gtsrb": "GTSRB"},
    "nyud": {"rgb": "RGB", "hha": "HHA"},
    "office31": {"amazon": "A", "dslr": "D", "webcam": "W"},
    "office_home": {"art": "Ar", "clipart": "Cl", "product": "Pr", "real_world": "Rw"},
    "vlcs": {"labelme": "LabelMe", "sun09": "SUN09", "voc2007": "VOC2007"},
    "terra_incognita": {f"location_{number}": f"L{number}" for number in (100, 38, 43, 46)},
}
SETTINGS = {
    Setting.DG: "DG",
    Setting.DA: "UDA",
    Setting.SOURCE_FREE: "Source-free",
    Setting.TEST_TIME: "Test-time",
    Setting.SEMI: "SSDA",
    Setting.SUPERVISED: "Supervised",
}
BACKBONES = {
    "lenet": "LeNet",
    "alexnet": "AlexNet",
    "vgg16": "VGG-16",
    **{f"resnet{depth}": f"ResNet-{depth}" for depth in (8, 18, 50)},
}


class Names:
    """The names that users type."""

    always_shown: tuple[str, ...] = ("method", "setting")  # columns of a leaderboard

    def row(self, score: Score) -> str:
        method = self.method(score)
        return score.label or (f"{method} ({score.variant})" if score.variant else method)

    def method(self, score: Score) -> str:
        return score.method

    def suite(self, name: str) -> str:
        return name

    def task(self, score: Score) -> str:
        return score.task

    def place(self, score: Score) -> str:
        return f"{score.suite}/{score.task}"

    def setting(self, setting: Setting) -> str:
        return setting

    def backbone(self, name: str) -> str:
        """Without its library, its owner and its definition's hash."""
        return re.split("[:/]", name.partition("#")[0])[-1]

    def metric(self, name: str) -> str:
        return name

    def heading(self, name: str) -> str:
        return name


class PaperNames(Names):
    """The names that papers print. A user's own names stay as they are."""

    always_shown = ("method",)

    def method(self, score: Score) -> str:
        return score.title or score.method

    def suite(self, name: str) -> str:
        return SUITES.get(name, name)

    def task(self, score: Score) -> str:
        """`amazon:webcam` is A→W. A task whose sources are all other domains is its target."""
        if score.task == AVERAGE:
            return "Average"
        sources, _, target = score.task.partition(":")
        start = "+".join(self._domain(score.suite, name) for name in sources.split("+"))
        return ("" if sources == "rest" else f"{start}→") + self._domain(score.suite, target)

    def place(self, score: Score) -> str:
        return f"{self.suite(score.suite)}, {self.task(score)}"

    def setting(self, setting: Setting) -> str:
        return SETTINGS[setting]

    def backbone(self, name: str) -> str:
        return BACKBONES.get(name) or super().backbone(name)

    def metric(self, name: str) -> str:
        return name.upper() if name in ("hos", "auroc") else name.replace("_", " ")

    def heading(self, name: str) -> str:
        return name.replace("_", " ").capitalize()

    def _domain(self, suite: str, name: str) -> str:
        return DOMAINS.get(suite, {}).get(name, self.heading(name)) if suite in SUITES else name


TYPED, PAPER = Names(), PaperNames()
