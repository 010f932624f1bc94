"""The papers whose figures we know, and those figures, which are in published.csv."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files


@dataclass(frozen=True, eq=False)
class Paper:
    name: str
    source: str
    protocol: str  # what the columns of published.csv do not say
    remarks: Mapping[str, str] = field(default_factory=dict)  # by method
    searches_by_seed: bool = False  # each seed has a random search of its own


LONGER_DOMAINNET = "DomainBed's splits, but DomainNet trains for more steps than in DomainBed"
PAPERS = {
    "dann": Paper(
        "DANN",
        "Ganin et al., JMLR 2016",
        "SGD with fixed schedules and 64 + 64 images a step; Office-31 from Caffe's AlexNet "
        "weights; no source images are said to be held out",
    ),
    "dann_preprint": Paper(
        "DANN preprint", "Ganin and Lempitsky, arXiv 1409.7495", "earlier runs than the journal's"
    ),
    "adda": Paper(
        "ADDA",
        "Tzeng et al., CVPR 2017",
        "MNIST and USPS are random draws of 2,000 and 1,800 images that cannot be recovered; "
        "the released script scores the images that it adapts on",
    ),
    "dsn": Paper(
        "DSN",
        "Bousmalis et al., arXiv 1608.06019",
        "every method was tuned on labelled target images; its GTSRB split and LINEMOD crops "
        "were not released",
    ),
    "dac": Paper(
        "DAC",
        "Lee et al., CVPR 2023",
        "Nesterov SGD with a cosine schedule, batches from the pooled sources and batch norm "
        "not frozen; the mean of four runs",
    ),
    "domainbed": Paper(
        "DomainBed",
        "Gulrajani and Lopez-Paz, results of commit 7df6f06",
        "three trials, each with its own random search, so its ± includes the variance of the "
        "search; that ± uses the population deviation, which is 0.82 of the sample deviation that "
        "we use; batch norm frozen; source validation images are augmented",
        {
            "dann": "their gradient penalty had no effect, and they draw a rate and a weight "
            "decay for each player"
        },
        searches_by_seed=True,
    ),
    "tllib": Paper(
        "TLlib",
        "thuml/Transfer-Learning-Library, commit c4aa59e; its digits are from commit 4636534",
        "every figure is an oracle, the best epoch on the scored images' labels; each method has "
        "its own learning rate, bottleneck and number of steps",
    ),
    "shot": Paper(
        "SHOT",
        "Liang et al., ICML 2020, results of commit f7d555a",
        "its source model has label smoothing, a bottleneck and a weight-normalised head",
    ),
    "sdat": Paper(
        "SDAT",
        "Rangwani et al., ICML 2022, results of commit 33d7429",
        "every figure is an oracle, the best epoch on the scored images' labels",
    ),
    "miro": Paper("MIRO", "Cha et al., ECCV 2022, results of commit 5238455", LONGER_DOMAINNET),
    "sagm": Paper("SAGM", "Wang et al., CVPR 2023, results of commit 69d4d9d", LONGER_DOMAINNET),
    "eoa": Paper("EoA", "Arpit et al., NeurIPS 2022, results of commit 19183f1", LONGER_DOMAINNET),
    "transferlearning": Paper(
        "transferlearning",
        "jindongwang/transferlearning, code/clip",
        "whole domains are scored, with the prompt `a picture of a {folder}`",
    ),
    "diwa": Paper(
        "DiWA",
        "Ramé et al., NeurIPS 2022, results of commit 4bfe468",
        "its LP-FT is ERM that starts from a linear probe",
    ),
}


@dataclass(frozen=True)
class Figure:
    """A row of published.csv. A field is empty if the paper does not state it."""

    paper: str
    table: str
    suite: str
    task: str
    method: str
    variant: str  # the keys that turn our method into the paper's
    setting: str
    metric: str
    value: str
    spread: str
    backbone: str
    selection: str
    protocol: str
    steps: str
    samples: str
    remark: str

    @property
    def source(self) -> str:
        return PAPERS[self.paper].name + (f", table {self.table}" if self.table else "")


@cache
def figures() -> list[Figure]:
    text = files(__package__).joinpath("published.csv").read_text(encoding="utf-8")
    return [Figure(**row) for row in csv.DictReader(text.splitlines())]
