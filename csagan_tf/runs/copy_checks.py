"""`copy_checks.json`: the results of a run's checks for copies. It holds no file names."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path

from csagan_tf.errors import UserError
from csagan_tf.utils import outputs

NAME = "copy_checks.json"
MAX_NAMED_LABELS = 5


@dataclasses.dataclass(frozen=True)
class CopyCheck:
    """The result for the EMA generator at `step`."""

    step: int
    copied_share: float
    memorized: bool
    label_shares: dict[str, float]  # The copy rate of each memorized label, the highest first.

    def format_rates(self) -> str:
        parts = [f"{self.copied_share:.1%} of all samples"]
        parts += [f"{rate:.1%} of {name!r}" for name, rate in self.label_shares.items()]
        if (omitted_count := len(self.label_shares) - MAX_NAMED_LABELS) > 0:
            parts[-omitted_count:] = [f"and {omitted_count:,} more labels"]
        return ", ".join(parts)

    def format_failure(self) -> str:
        return f"At step {self.step:,} the generator copies training images: {self.format_rates()}."


def read_checks(run_dir: Path) -> list[CopyCheck]:
    """Return the checks in the order of their steps."""
    try:
        return [CopyCheck(**fields) for fields in json.loads((run_dir / NAME).read_bytes())]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{run_dir / NAME} is corrupt ({error}). Delete it, and the run is checked again."
        ) from None


def write_checks(run_dir: Path, checks: Iterable[CopyCheck]) -> None:
    """Replace the file. Of two checks with the same step, the later one is kept."""
    by_step = {check.step: vars(check) for check in checks}
    with outputs.open_atomic(run_dir / NAME) as file:
        file.write(json.dumps([by_step[step] for step in sorted(by_step)], indent=1).encode())


def find_nearest_check(run_dir: Path, step: int) -> CopyCheck | None:
    """Return the first check from `step` on, else the last one. Copying grows with training."""
    checks = read_checks(run_dir)
    return next((check for check in checks if check.step >= step), checks[-1] if checks else None)


def find_blocking_check(run_dir: Path, step: int, last_step: int) -> CopyCheck | None:
    """Return a failed check that applies at `step`, or that lies ahead up to `last_step`."""
    checks = read_checks(run_dir)
    current = [check for check in checks if check.step <= step][-1:]
    upcoming = [check for check in checks if step < check.step <= last_step]
    return next((check for check in current + upcoming if check.memorized), None)
