"""The versions of the parts that a trial uses, so that a fix retrains only what it touches."""

from dabench.datasets.loading.augment import AUGMENTATION_VERSIONS
from dabench.fields import from_stored
from dabench.methods import Method, Settings, normalisation
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.heads import POSE_VERSION
from dabench.methods.registry import settings_class
from dabench.methods.timeline import is_built_in, timeline_of
from dabench.orchestrator.records.hparams import Hparams
from dabench.orchestrator.trial import class_text, frozen
from dabench.setting import Setting


def part_versions(method: type[Method], hparams: Hparams, poses: bool) -> tuple[str, ...]:
    """Those above 1. Leaving out the others lets a part gain a version without moving an id."""
    backbone, settings = (
        find_backbone(hparams.backbone),
        from_stored(settings_class(method), hparams),
    )
    augmentations = {hparams.loop.augment, *timeline_of(method, settings, hparams.loop.steps).views}
    versions = {
        f"backbone {backbone.name}": backbone.version,
        **{
            f"augmentation {name}": version
            for name, version in AUGMENTATION_VERSIONS.items()
            if name in augmentations
        },
        "frozen features": frozen.VERSION if hparams.frozen else 1,
        "class text": class_text.VERSION if hparams.prompt else 1,
        **method.part_versions(settings),
        "batch norm": normalisation.VERSION if _statistics_by_domain(method, settings) else 1,
        "pose": POSE_VERSION if poses else 1,
    }
    # A subclass's own version hides those of its base classes. A plugin's are in its hash.
    for base in method.__mro__[1:]:
        if is_built_in(base):
            versions[f"class {base.__name__}"] = vars(base).get("version", 1)
    return tuple(sorted(f"{part} {version}" for part, version in versions.items() if version > 1))


def _statistics_by_domain(method: type[Method], settings: Settings) -> bool:
    """Whether the policy decides more than that all images share one set of statistics."""
    if method.takes_target_statistics(settings) and settings.freeze_bn:
        return True
    apart = settings.passes != "joint" and Setting(settings.setting).adapts
    return apart and normalisation.has_movable_norm(settings)
