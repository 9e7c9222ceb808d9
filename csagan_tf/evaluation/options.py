"""The settings of an evaluation. Importing them doesn't start TensorFlow."""

import dataclasses

from csagan_tf.errors import UserError, format_option
from csagan_tf.runs.scoring_config import FEATURES
from csagan_tf.settings import Settings, define_setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateOptions(Settings):
    """The evaluation."""

    generated: str = define_setting("", "A directory or an .npz to score instead of samples.")
    features: str = define_setting(
        "inception",
        "The feature extractor. dinov2 suits photos. judge, a small classifier of the real data, "
        "is quick and needs no download. inception2015 gives the FID of papers.",
        choices=FEATURES,
    )
    inception2015: str = define_setting("", "That network's .tgz or .pb. Default: download it.")
    pretrained_dir: str = define_setting(
        "", "Where pretrained networks are. Default: download them."
    )
    num: int = define_setting(10_000, "The number of samples, and the most real images.", 2, 10**6)
    balanced: bool = define_setting(False, "Divide num equally among the labels.")
    output: str = define_setting(
        "", "A .json for all scores. A figure of neighbours goes beside it."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.balanced and self.generated:
            raise UserError(
                f"{format_option('balanced')} has no effect on {format_option('generated')}."
            )
        if self.inception2015 and self.features != "inception2015":
            raise UserError(
                f"{format_option('inception2015')} needs the features of that name. "
                f"Received: {format_option('features', self.features)}"
            )
