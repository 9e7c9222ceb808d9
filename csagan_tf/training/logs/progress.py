"""What `train` shows on the screen."""

import sys
from collections.abc import Mapping
from pathlib import Path

from csagan_tf.config import Config
from csagan_tf.data.cache import CachedDataset
from csagan_tf.errors import format_option, on_command_line
from csagan_tf.models import GAN
from csagan_tf.pretrained import hub
from csagan_tf.runs import copy_checks
from csagan_tf.runs.run_directory import Run
from csagan_tf.training.inheritance import SCRATCH
from csagan_tf.utils.progress_bars import ProgressBar
from csagan_tf.utils.shell import format_command

SECONDS_PER_DAY = 86_400
WARMUP_SECONDS = 5  # Of training, after which the time left is known.


def print_summary(run: Run, data: CachedDataset, gan: GAN, device: str, step: int) -> None:
    config = run.config
    discriminators = [gan.heads, gan.discriminator if config.trains_discriminator else None]
    sizes = [
        sum(
            w.shape.num_elements()
            for network in networks
            if network
            for w in network.trainable_weights
        )
        for networks in ([gan.generator], discriminators)
    ]
    preset = f"{config.preset} preset" + f" (row {config.preset_row})" * bool(config.preset_row)
    resumes = f"resuming at step {step:,} of" if step else "for"
    lines = [
        ("Data", data.format_summary()),
        *(("Left out", note) for note in data.notes),
        ("Model", f"{config.model}, {preset}, width {config.width}, batch {config.batch_size}"),
        ("Parameters", f"{sizes[0]:,} in the generator, {sizes[1]:,} in the discriminator"),
        ("Backbone", hub.EFFICIENTNET_WEIGHTS.repository * bool(config.critic_weight)),
        ("Starts from", config.init_from * (config.init_from not in SCRATCH and not step)),
        ("Device", f"{device}; {gan.dtype_policy.name}"),
        ("Run", f"{run.path}, {resumes} {config.steps:,} steps"),
    ]
    print("\n".join(f"{title:<12}{text}" for title, text in lines if text), file=sys.stderr)


def format_status(run_dir: Path, step: int, steps: int) -> str:
    if step >= steps:
        option = format_option("steps")
        return f"{run_dir} is trained to step {step:,}. A higher {option} trains it further."
    settings, outcome = [format_option("run_dir", run_dir)], "To go on"
    if copy_checks.find_blocking_check(run_dir, step, steps):
        settings.append(format_option("allow_copies", True))
        outcome = "To go on, though samples will copy training images"
    call = f"train({', '.join(settings)})"
    if on_command_line.get():
        call = format_command(["csagan", "train", *settings])
    return f"Saved at step {step:,} of {steps:,}. {outcome}: {call}"


def print_message(text: str) -> None:
    """Print to standard error, above any progress bar."""
    ProgressBar.write(text, file=sys.stderr)


class Progress:
    """A bar with the time left until the last step or the end of `minutes`."""

    def __init__(
        self, config: Config, first: int, max_seconds: float, verbose: bool = True
    ) -> None:
        self._config, self._first, self._max_seconds, self._has_estimate = (
            config,
            first,
            max_seconds,
            False,
        )
        self._bar = ProgressBar(
            total=config.steps,
            initial=first,
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            mininterval=0.2 if sys.stderr.isatty() else 30,
            miniters=0,
            dynamic_ncols=True,
            disable=not verbose,
        )

    def show_step(self, step: int, seconds: float, values: Mapping[str, float]) -> None:
        """Show that `seconds` of this call have led to `step`."""
        step_seconds = seconds / (step - self._first)
        remaining = max(
            min((self._config.steps - step) * step_seconds, self._max_seconds - seconds), 0
        )
        self._bar.total = step + round(remaining / step_seconds)
        self._bar.set_description_str(
            f"step {step:,}, {ProgressBar.format_interval(remaining)} left, "
            f"{self._config.batch_size / step_seconds:.0f} images/s, "
            f"D {values['d_loss']:.2f}, G {values['g_loss']:.2f}",
            refresh=False,
        )
        self._bar.update(step - self._bar.n)
        if not self._has_estimate and seconds > WARMUP_SECONDS:
            self._has_estimate = True
            remedy = f"A smaller {format_option('image_size')} is quicker"
            if self._config.preset == "paper":
                remedy = f"{format_option('preset', 'fast')} gives good images in minutes"
            if (days := remaining / SECONDS_PER_DAY) > 1:
                print_message(f"This run would take {days:.1f} days on this device. {remedy}.")

    def close(self) -> None:
        self._bar.close()
