"""Names as users type them: case does not matter, and `-` equals `_`."""

from collections.abc import Iterable
from difflib import get_close_matches

from dabench.errors import InputError


def normalize(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def choose(typed: str, known: Iterable[str], kind: str) -> str:
    """The known name that was meant, or an error with the nearest one."""
    by_normal_form = {normalize(name): name for name in known}
    if normalize(typed) in by_normal_form:
        return by_normal_form[normalize(typed)]
    nearest = get_close_matches(normalize(typed), by_normal_form, n=1)
    hint = f" Did you mean '{by_normal_form[nearest[0]]}'?" if nearest else ""
    choices = ", ".join(sorted(by_normal_form.values()))
    raise InputError(f"Unknown {kind} '{typed}'.{hint} Choose from: {choices}.")
