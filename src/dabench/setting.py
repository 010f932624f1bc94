"""A setting says which images and labels a method may see."""

from enum import StrEnum

SOURCE_ONLY = "source_only"


class Setting(StrEnum):
    DG = "dg"  # domain generalization: the sources only
    DA = "da"  # domain adaptation: also the target's images, without labels
    SOURCE_FREE = "source_free"  # first the sources alone, then the target's images alone
    TEST_TIME = "test_time"  # trains on the sources alone, and adapts while it is scored
    SEMI = "semi"  # as `da`, and also a few target labels
    SUPERVISED = "supervised"  # the target's training images and labels, in place of the sources

    @property
    def adapts(self) -> bool:
        """Whether the method is handed unlabelled target images in training."""
        return self in (Setting.DA, Setting.SOURCE_FREE, Setting.SEMI)

    @property
    def sees_unlabelled_target(self) -> bool:
        """In training, or while it is scored."""
        return self.adapts or self is Setting.TEST_TIME

    @property
    def sees_target_labels(self) -> bool:
        return self in (Setting.SEMI, Setting.SUPERVISED)


def is_source_only(method: str, setting: Setting) -> bool:
    """In `semi`, the method `source_only` also trains on target labels, and is no baseline."""
    return method == SOURCE_ONLY and setting == Setting.DG
