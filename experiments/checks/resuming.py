"""Kill a run at ten random moments, and compare it with an uninterrupted one, bit for bit.

python -m experiments.checks.resuming
"""

import json
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from csagan_tf.runs import checkpoints

STEPS = 2000
TRAIN = [
    sys.executable,
    "-m",
    "csagan_tf.main",
    "--dataset=mnist_small",
    "--width=8",
    "--augment=0.8",
    "--mirror",
    f"--steps={STEPS}",
]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        interrupted, uninterrupted = (
            Path(directory, "interrupted"),
            Path(directory, "uninterrupted"),
        )
        resume = [*TRAIN, f"--run_dir={interrupted}", "--checkpoint_minutes=0.01"]
        for number in [
            signal.SIGKILL,
            signal.SIGTERM,
            signal.SIGKILL,
            signal.SIGINT,
            signal.SIGKILL,
        ] * 2:
            with subprocess.Popen(
                resume, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
            ) as process:
                assert process.stderr
                process.stderr.readline()  # The summary: the step is about to be traced.
                try:
                    process.wait(delay := random.uniform(1, 8))
                    sys.exit("The run ended before it was killed. Raise STEPS.")
                except subprocess.TimeoutExpired:
                    process.send_signal(number)
                process.communicate()
            newest = [path.name for path in checkpoints.list_checkpoints(interrupted)[:1]]
            print(f"{number.name} after {delay:.1f} s; newest checkpoint {newest}", flush=True)
        for command in (resume, [*TRAIN, f"--run_dir={uninterrupted}"]):
            subprocess.run(command, check=True, capture_output=True)

        actual, expected = (
            checkpoints.load_state(interrupted),
            checkpoints.load_state(uninterrupted),
        )
        differing = [
            name for name in expected if actual[name].tobytes() != expected[name].tobytes()
        ]
        steps = [
            json.loads(line)["step"]
            for line in (interrupted / "log.jsonl").read_text().splitlines()
        ]
        repeats = len(steps) - len(set(steps))
        print(
            f"At step {actual['step']}, {len(differing)} of {len(expected)} arrays differ; "
            f"{repeats} steps logged twice."
        )
        sys.exit(bool(differing or repeats))


if __name__ == "__main__":
    main()
