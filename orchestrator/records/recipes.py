"""How the training of two rows differs, in the settings that every method has."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dabench.hparams import Role
from dabench.orchestrator.records.hparams import WHEN_NOT_STORED, Hparams, keys_with, keys_without

NETWORK_AND_PROTOCOL = keys_with(Role.RIVALS)
RECIPE = keys_with(Role.RIVALS | Role.GAIN)
COMMON = keys_without(Role.UNSHARED | Role.AVERAGING)  # a matched baseline shares all of these
NAMED = keys_without(Role.UNSHARED)
BUDGET = keys_with(Role.BUDGET)
SEARCH_SIZE = "search samples"

Samples = Mapping[int, Hparams]  # the configurations of one seed, by search sample


@dataclass(frozen=True)
class Difference:
    key: str
    ours: str
    theirs: str

    def __str__(self) -> str:
        if self.ours == self.theirs:
            return f"other draws of {self.key}"
        return f"{self.key} {self.ours} against {self.theirs}"


def differences(ours: Samples, theirs: Samples, keys: Sequence[str] = COMMON) -> list[Difference]:
    """Samples are compared by number: two searches with one space draw the same values."""
    found = []
    if len(ours) != len(theirs):
        found.append(Difference(SEARCH_SIZE, str(len(ours)), str(len(theirs))))
    shared = sorted(ours.keys() & theirs.keys())
    for key in keys:
        own, other = ([_value(samples[n], key) for n in shared] for samples in (ours, theirs))
        if own != other:
            found.append(Difference(key, in_words(own), in_words(other)))
    return found


def over_seeds(
    ours: Mapping[int, Samples], theirs: Mapping[int, Samples], keys: Sequence[str]
) -> list[Difference]:
    """Each key that differs, as in the first seed where it does. Seeds may have their own keys."""
    pairs = [(ours[seed], theirs[seed]) for seed in sorted(ours.keys() & theirs.keys())]
    found: dict[str, Difference] = {}
    for own, other in pairs or [(ours[min(ours)], theirs[min(theirs)])]:
        for difference in differences(own, other, keys):
            found.setdefault(difference.key, difference)
    return list(found.values())


def distance(found: Sequence[Difference]) -> tuple[bool, int]:
    """Orders baselines. Another search size is worse than any number of other differences."""
    return any(difference.key == SEARCH_SIZE for difference in found), len(found)


def in_words(values: Iterable[Any]) -> str:
    """One value, the range of several numbers, or a list of other values."""
    distinct = list(dict.fromkeys(values))
    if len(distinct) > 1 and all(type(value) in (int, float) for value in distinct):
        return f"{min(distinct)} to {max(distinct)}"
    return " or ".join(map(str, distinct))


def _value(hparams: Hparams, key: str) -> Any:
    if key == "target_labels":
        return hparams.target_labels
    return hparams.get(key, WHEN_NOT_STORED.get(key, "default"))
