"""Train a model, or resume the run in --run_dir.

Example: csagan train --dataset=photos/ --minutes=15
"""

import csagan_tf
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.config import Config
from csagan_tf.data.config import DataConfig
from csagan_tf.options import TrainOptions
from csagan_tf.runs.scoring_config import ScoringConfig
from csagan_tf.training.distributed.cluster import ClusterRole

FLAGS = (TrainOptions, DataConfig, Config, ScoringConfig)


def run_command(given: ParsedFlags) -> None:
    model = csagan_tf.train(**given)
    from csagan_tf.training.logs import progress, recorder

    if model.run_dir and ClusterRole.from_environment().is_chief:
        print(progress.format_status(model.run_dir, model.step, model.config.steps))
        if (grid_path := recorder.get_grid_path(model.run_dir, model.step)).exists():
            print(f"Samples: {grid_path}")
