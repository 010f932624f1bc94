"""A method's settings, and the common ones among them."""

from dataclasses import fields

from dabench.common_keys import SemiSettings as SemiSettings
from dabench.common_keys import Settings as Settings
from dabench.fields import shadowed


def common_settings(settings: Settings) -> Settings:
    """As the training loop reads them. See `shadowed` for why that may differ."""
    kept = {field.name for field in fields(Settings)} - shadowed(Settings, type(settings))
    return Settings(**{name: getattr(settings, name) for name in kept})
