"""The settings of `augment` and of `evaluate --downstream`. They don't import TensorFlow."""

import dataclasses

from csagan_tf.settings import Settings, define_setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopUpOptions(Settings):
    """The samples that are added."""

    per_class: int | None = define_setting(
        None, "The image count to top each label up to. Default: the largest label's.", 1, 10**7
    )
    features: str = define_setting(
        "auto",
        "The features in which samples are filtered. auto is dinov2 from 64x64, else judge.",
        choices=("auto", "dinov2", "judge", "inception"),
    )
    pretrained_dir: str = define_setting(
        "", "Where pretrained networks are. Default: download them."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class AugmentOptions(Settings):
    """The balanced set."""

    output: str = define_setting("balanced/", "A directory/ or an .npz.")
    overwrite: bool = define_setting(False, "Replace an earlier output.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DownstreamOptions(Settings):
    """The downstream test."""

    downstream: bool = define_setting(False, "Test whether augment's samples improve a classifier.")
    test_dataset: str = define_setting(
        "", "Real images that the GAN never saw. Default: those of train's holdout."
    )
    test_labels: str = define_setting("", "Their label table, if it isn't inside test_dataset.")
    test_split: tuple[str, ...] = define_setting((), "The split to read, if it has several.")
    per_class: int | None = define_setting(None, "As in augment.", 1, 10**7)
    classifier_seeds: int = define_setting(3, "Classifiers for each training set.", 2, 100)
    classifier_steps: int | None = define_setting(
        None, "Steps for each classifier. Default: three epochs, from 500 to 10,000.", 1, 10**7
    )
