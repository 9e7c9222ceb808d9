"""The settings of FID during training. A run stores them, and they don't affect its weights."""

import dataclasses

from csagan_tf.errors import UserError, format_option
from csagan_tf.settings import Settings, define_setting

FEATURES = ("inception", "dinov2", "judge", "inception2015")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoringConfig(Settings):
    """FID and KID during training. The lowest FID then selects the best checkpoint."""

    eval_every: int | None = define_setting(
        None, "Log them at each multiple of this step, and at the run's last step.", 1
    )
    eval_features: str | None = define_setting(None, "Default: inception.", choices=FEATURES)
    eval_num: int | None = define_setting(
        None, "The number of samples, and the most real images. Default: 2000.", 2, 10**6
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, default in dict(eval_features="inception", eval_num=2000).items():
            if self.eval_every:
                object.__setattr__(self, name, getattr(self, name) or default)
            elif value := getattr(self, name):
                raise UserError(
                    f"{format_option(name, value)} needs {format_option('eval_every')}."
                )
