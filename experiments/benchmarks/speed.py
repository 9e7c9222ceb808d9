"""Time the product in turn with the PyTorch baseline.

    python -m experiments.benchmarks.speed --data_dir=CELEBA [--parts=training,sampling,evaluation]
    python -m experiments.benchmarks.speed --parts=fast [--fast_variants=tuned,compiled]
    python -m experiments.benchmarks.speed --data_dir=CELEBA --parts=gpu

It prints Markdown tables. `--parts=step` times only the paper's step, here and in PyTorch. `fast`
times the default preset's step for a few hundred photos, and needs no data. The other parts use
the paper's networks. `preparation` times the preparation of data.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

from csagan_tf import presets
from csagan_tf.config import LATENT_DIM, Geometry
from csagan_tf.data import cache
from csagan_tf.data.config import DataConfig
from csagan_tf.runs.run_directory import Run
from experiments.benchmarks import few_photos, variants
from experiments.benchmarks.timed import COUNTS, get_throughput
from experiments.environments import ROOT, get_torch_python

DATA_DIR = flags.DEFINE_string("data_dir", "", "Where CelebA is. Every part but fast reads it.")
PARTS = flags.DEFINE_list("parts", ["training", "sampling", "evaluation"], "What to time.")
TORCH = flags.DEFINE_string("torch_python", "", "An interpreter with PyTorch. Default: make one.")
FAST_VARIANTS = flags.DEFINE_list(
    "fast_variants", ["tuned"], "PyTorch's, in fast. Add compiled, which takes minutes to start."
)


@dataclasses.dataclass(frozen=True)
class Case:
    size: int
    width: int
    batch: int
    steps: int  # Enough for two entries in the log after the first.

    def __str__(self) -> str:
        return f"{self.size}x{self.size}, width {self.width}, batch {self.batch}"

    def count_flops(self) -> float:
        """Return the FLOP an image of the plain step: 3 generator and 8 discriminator passes."""
        geometry = Geometry(self.size, 3, 0)
        config = presets.configure(geometry, preset="paper")
        channels = {
            resolution: geometry.get_channel_count(resolution, self.width)
            for resolution in geometry.resolutions
        }
        stages = sum(
            16 * resolution**2 * channels[resolution] * channels.get(2 * resolution, 3)
            for resolution in channels
        )
        g_attention, d_attention = (
            sum(s**2 * channels[s] * (1.25 * channels[s] + 1.125 * s**2) for s in resolutions)
            for resolutions in (config.g_attention, config.d_attention)
        )
        return 2 * (
            3 * (stages + 16 * LATENT_DIM * channels[4] + g_attention) + 8 * (stages + d_attention)
        )


PAPER = Case(64, 64, 64, 14)
CASES = (Case(32, 64, 64, 50), PAPER, Case(128, 32, 32, 20), Case(64, 40, 24, 50))


@dataclasses.dataclass(frozen=True)
class ProcessResult:
    output: bytes
    seconds: float
    megabytes: int

    @property
    def value(self) -> Any:
        return json.loads(self.output)


def run_process(*command: object, **variables: str) -> ProcessResult:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        arguments, environment = list(map(str, command)), os.environ | variables
        process = subprocess.Popen(arguments, stdout=output, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(errors.read().decode())
        return ProcessResult(output.read(), time.perf_counter() - start, usage.ru_maxrss // 1024)


def run_csagan(*arguments: str, **variables: str) -> ProcessResult:
    return run_process(sys.executable, "-m", "csagan_tf.main", *arguments, **variables)


def run_timing(*arguments: object) -> Any:
    return run_process(sys.executable, "-m", "experiments.benchmarks.timed", *arguments).value


def run_baseline(case: Case, variant: str, *more: str, keep_memory: bool = True) -> ProcessResult:
    python = TORCH.value or get_torch_python()
    command = variants.get_command(python, variant, case.size, case.width, case.batch)
    return run_process(*command, "--steps=3", *more, **variants.KEEP_MEMORY if keep_memory else {})


def run_baselines(case: Case) -> dict[str, ProcessResult]:
    """Train every variant with our allocator setting, and at the paper's size one without it."""
    peers = {f"PyTorch `{name}`": run_baseline(case, name) for name in variants.ON_CPU}
    if case == PAPER:
        peers["PyTorch `tuned`, default allocator"] = run_baseline(case, "tuned", keep_memory=False)
    return peers


def get_rates(peers: dict[str, ProcessResult]) -> dict[str, float]:
    return {name: peer.value["train_images_per_second"] for name, peer in peers.items()}


def train_case(case: Case, run: Path, steps: int) -> ProcessResult:
    cache.prepare_dataset(
        DataConfig(dataset="celeba", data_dir=DATA_DIR.value, image_size=case.size)
    )
    data = ("--dataset=celeba", f"--data_dir={DATA_DIR.value}", f"--image_size={case.size}")
    shape = (f"--width={case.width}", f"--batch_size={case.batch}", f"--steps={steps}")
    return run_csagan("train", *data, *shape, f"--run_dir={run}")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def compare_step(directory: Path) -> None:
    megabytes = train_case(PAPER, directory / "step", PAPER.steps).megabytes
    actual, peers = get_throughput(directory / "step"), run_baselines(PAPER)
    print_header("program", "images/s", "`train` over it", "peak MB")
    print_row("`train`", f"{actual:.1f}", "", f"{megabytes:,}")
    for name, rate in get_rates(peers).items():
        print_row(name, f"{rate:.1f}", f"{actual / rate:.2f}", f"{peers[name].megabytes:,}")
    print(f"\n{variants.format_speedup(actual, get_rates(peers))}")


def compare_on_gpu(directory: Path) -> None:
    """Time the paper's own command in each mixed precision, its bare step, and PyTorch."""
    rates, flagfile = dict[str, float](), ROOT / "experiments" / "celeba_paper.flags"
    print_header("precision", "`train`, images/s", "the bare step", "`train` over it")
    for precision in ("mixed_bfloat16", "mixed_float16"):
        run = directory / precision
        settings = (f"--data_dir={DATA_DIR.value}", f"--precision={precision}", "--minutes=2")
        run_csagan("train", f"--flagfile={flagfile}", *settings, f"--run_dir={run}")
        rate, bare = (
            rates.setdefault(precision, get_throughput(run)),
            run_timing("time_bare_step", run, 200),
        )
        print_row(precision, f"{rate:,.0f}", f"{bare:,.0f}", f"{rate / bare:.0%}")
    peers = {
        f"PyTorch `{name}`": run_baseline(PAPER, name, "--steps=300") for name in variants.ON_GPU
    }
    print(f"\n{variants.format_speedup(rates['mixed_bfloat16'], get_rates(peers))}")


def compare_training(directory: Path) -> None:
    peak = run_timing("time_matmul")
    print(f"A large matrix product runs at {peak / 1e9:.0f} GFLOP/s.")
    print_header(
        "networks", "program", "images/s", "`train` over it", "fraction of that rate", "peak MB"
    )
    summaries = []
    for index, case in enumerate(CASES):
        run = directory / f"training-{index}"
        megabytes = train_case(case, run, case.steps).megabytes
        actual = get_throughput(run)
        rates = {
            "`train`": (actual, f"{megabytes:,}"),
            "`csagan_tf.train`": (run_timing("time_train", run, directory / f"python-{index}"), ""),
            "`fit`": (run_timing("time_fit", run, 8), ""),
        }
        peers = run_baselines(case)
        for name, rate in get_rates(peers).items():
            rates[name] = (rate, f"{peers[name].megabytes:,}")
        summaries.append(f"{case}. {variants.format_speedup(actual, get_rates(peers))}")
        for name, (rate, memory) in rates.items():
            fraction = f"{rate * case.count_flops() / peak:.0%}"
            print_row(case, name, f"{rate:.1f}", f"{actual / rate:.2f}", fraction, memory)
    print("", *summaries, sep="\n")


def compare_fast(directory: Path) -> None:
    python, peak = TORCH.value or get_torch_python(), run_timing("time_matmul")
    print(f"A large matrix product runs at {peak / 1e9:.0f} GFLOP/s.")
    print_header(
        "size, width, batch", "program", "images/s", "`train` over it", "fraction of that rate"
    )
    notes = []
    for size in few_photos.SIZES:
        path, data = directory / f"fast-{size}", few_photos.write_dataset(directory, size)
        run_csagan("train", *data, f"--run_dir={path}", CSAGAN_CACHE=str(directory / "cache"))
        run, actual, peer_values = Run.open(path), get_throughput(path), {}
        weights = few_photos.count_weights(run)
        for name in FAST_VARIANTS.value:
            peer = run_process(
                *few_photos.get_command(python, name, run), **variants.KEEP_MEMORY
            ).value
            if peer["weights"] != weights:
                sys.exit(f"PyTorch must have {weights} weights. Received: {peer['weights']}")
            peer_values[f"PyTorch `{name}`"] = peer["train_images_per_second"]
        case, flop = f"{size}, {run.config.width}, {run.config.batch_size}", peer["flop_an_image"]
        for name, rate in ({"`train`": actual} | peer_values).items():
            print_row(
                case, name, f"{rate:.1f}", f"{actual / rate:.2f}", f"{rate * flop / peak:.0%}"
            )
        counts = ", ".join(f"{name} {count:,}" for name, count in weights.items())
        notes.append(
            f"{size}x{size}: {flop / 1e9:.2f} GFLOP an image. Weights, the same in both: {counts}. "
            + variants.format_speedup(actual, peer_values)
        )
    print("", *notes, sep="\n")


def create_run(directory: Path) -> None:
    """Make the run that is sampled and scored."""
    if not (directory / "run").exists():
        seconds = train_case(PAPER, directory / "run", 1).seconds
        print(f"\n`train` starts, takes one step, saves and samples in {seconds:.1f} s.")


def compare_sampling(directory: Path) -> None:
    create_run(directory)
    run, model = f"--run_dir={directory / 'run'}", directory / "model"
    run_csagan("export", run, f"--output={model}")
    peers = [run_baseline(PAPER, name, "--work=sampling").value for name in variants.ON_CPU]
    rate = max(peer["sample_images_per_second"] for peer in peers)
    peer_values = [
        min(peer["one_image_seconds"] for peer in peers),
        *(n / rate for n in COUNTS[1:]),
    ]
    output = f"--output={directory / 'samples.npz'}"
    actual: dict[str, Sequence[float]] = {
        "Python": run_timing("time_python", directory / "run"),
        "SavedModel": run_timing("time_saved_model", model),
        "`sample`, start to end": [
            run_csagan("sample", run, f"--num={count}", output, "--overwrite").seconds
            for count in COUNTS
        ],
    }
    print_header("seconds for", *(f"{count:,}" for count in COUNTS))
    print_row(
        "The fastest PyTorch variant, already loaded",
        *(f"{seconds:.3g}" for seconds in peer_values),
    )
    for name, times in actual.items():
        print_row(
            name, *(f"{a:.3g} ({b / a:.2g}x)" for a, b in zip(times, peer_values, strict=True))
        )


def time_evaluation(directory: Path) -> None:
    create_run(directory)
    print_header("`evaluate`, with the real images' features cached", "seconds", "peak MB")
    for features, count in (("judge", 2000), ("inception", 200)):
        command = (f"--run_dir={directory / 'run'}", f"--features={features}", f"--num={count}")
        run_csagan("evaluate", *command)
        result = run_csagan("evaluate", *command)
        print_row(
            f"{features}, {count:,} samples", f"{result.seconds:.1f}", f"{result.megabytes:,}"
        )


def main(_: list[str]) -> None:
    parts = dict(
        step=compare_step,
        gpu=compare_on_gpu,
        fast=compare_fast,
        training=compare_training,
        sampling=compare_sampling,
        evaluation=time_evaluation,
    )
    if unknown := set(PARTS.value) - set(parts):
        raise app.UsageError(f"There is no part {min(unknown)}. Choose from {', '.join(parts)}.")
    if not DATA_DIR.value and (celeba_parts := set(PARTS.value) - {"fast"}):
        raise app.UsageError(f"The part {min(celeba_parts)} reads CelebA. Give --data_dir.")
    if not FAST_VARIANTS.value or set(FAST_VARIANTS.value) - {"tuned", "compiled"}:
        raise app.UsageError("--fast_variants takes tuned, compiled or both.")
    with tempfile.TemporaryDirectory() as directory:
        for part in PARTS.value:
            parts[part](Path(directory))


if __name__ == "__main__":
    app.run(main)
