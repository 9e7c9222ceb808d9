import subprocess
import sys

import pytest

from tests.support import COMMAND, get_environment


def test_a_step_over_physical_memory_is_rejected_before_it_is_built(
    shapes_dir, run_failing_command
):
    flags = ["--image_size=256", "--width=512", "--batch_size=65536"]
    assert "A step needs about" in run_failing_command(f"--dataset={shapes_dir}/images", *flags)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.parametrize(("megabytes", "message"), [(1500, "ulimit -v"), (3000, "Lower --batch")])
def test_a_limit_on_address_space_gives_a_message(shapes_dir, megabytes, message):
    flags = [f"--dataset={shapes_dir}/images", "--image_size=64", "--batch_size=512", "--steps=1"]
    process = subprocess.run(
        ["bash", "-c", f'ulimit -v {1024 * megabytes}; exec "$@"', "-", *COMMAND, *flags],
        env=get_environment(OPENBLAS_NUM_THREADS="1"),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, message in process.stderr, "Traceback" in process.stderr) == (
        2,
        True,
        False,
    )
