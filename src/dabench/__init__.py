"""Which method holds up under this domain shift, and how sure can I be?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dabench.errors import InputError, RunAborted

if TYPE_CHECKING:
    from dabench.orchestrator.api import (
        check,
        leaderboard,
        load_model,
        predict,
        run,
        trials,
        verdict,
        winners,
    )

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "RunAborted",
    "check",
    "leaderboard",
    "load_model",
    "predict",
    "run",
    "trials",
    "verdict",
    "winners",
]


def __getattr__(name: str) -> Any:
    """The functions are imported on first use, because they import torch and pandas."""
    if name in __all__:
        return getattr(import_module("dabench.orchestrator.api"), name)
    raise AttributeError(f"module 'dabench' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
