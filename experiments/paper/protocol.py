"""What the reproduction trains, and for how long, at each scale."""

import dataclasses
from collections.abc import Sequence
from typing import Any

EPOCHS = dict(celeba=50, mnist=30)
EVALUATION_EPOCHS = dict(celeba=(5, 15, 30, 40, 50), mnist=(1, 5, 10, 20, 30))
FACES = ("Male", "Male=0", "Male,Black_Hair", "Male=0,Blond_Hair", "Pale_Skin=0", "Pale_Skin")
CONDITIONS = dict(celeba=FACES, mnist=tuple("0123456789"))
COMPARED = ("cgan", "dcgan", "wgan", "csagan")
FIGURE_EPOCHS: dict[str, dict[str, tuple[int, ...]]] = dict(  # Epochs that the figures show.
    celeba=dict.fromkeys(COMPARED, (15,)) | dict(csagan=(5, 15, 30, 50), sagan=(50,)),
    mnist=dict.fromkeys(COMPARED, (5,)) | dict(csagan=(1, 5, 30)),
)
CURVE_SAMPLES = 10_000


def get_figure_count(conditions: Sequence[str]) -> int:
    """Return how many images a figure shows of each condition, or in all where there is none."""
    return 8 if conditions else 32


def get_curve_point(step: int, scores: dict[str, Any]) -> dict[str, Any]:
    """Return what a quality curve keeps of the judge's scores."""
    return dict(step=step, distance=scores["fid"], accuracy=scores["condition_accuracy"])


@dataclasses.dataclass(frozen=True)
class Scale:
    """A smaller scale keeps the paper's rates. Its epochs are equal fractions of a shorter run."""

    flags: dict[str, tuple[str, ...]]
    steps: dict[str, int]
    samples: int
    features: str = "inception"

    def get_scoring_flags(self, dataset: str) -> list[str]:
        """`train` logs FID every ten epochs, and at the end of each call: each scored epoch."""
        period = self.steps[dataset] * 10 // EPOCHS[dataset]
        return [
            f"--eval_every={period}",
            f"--eval_features={self.features}",
            f"--eval_num={self.samples}",
        ]

    def get_evaluation_steps(self, dataset: str) -> list[tuple[int, int]]:
        """Return each scored epoch with its step."""
        return [(e, self.steps[dataset] * e // EPOCHS[dataset]) for e in EVALUATION_EPOCHS[dataset]]


SMALL = ("--image_size=32", "--width=32", "--batch_size=64")
TINY = ("--image_size=16", "--width=2", "--batch_size=4")
SCALES = dict(
    paper=Scale(dict(celeba=(), mnist=()), dict(celeba=500_000, mnist=28_140), 50_000),
    small=Scale(dict(celeba=SMALL, mnist=SMALL), dict(celeba=6000, mnist=6000), 2500),
    smoke=Scale(dict(celeba=TINY, mnist=TINY), dict(celeba=50, mnist=30), 20, "judge"),
)


@dataclasses.dataclass(frozen=True)
class Entry:
    title: str
    flags: tuple[str, ...]
    seeds: tuple[int, ...] = (0,)
    datasets: tuple[str, ...] = tuple(EPOCHS)


FAST = ("--preset=fast", "--switch_weight=0")
# The base of the ablations: `fast` at a constant rate, with its labels at full strength.
STEADY = (*FAST, "--lr_hold=0", "--label_length=0", "--aux_weight=1")
CONCAT = ("--preset=paper", "--conditioning=concat")
MODELS = dict(
    csagan=Entry("C-SAGAN", ("--preset=paper",), (0, 1)),
    sagan=Entry("SAGAN", ("--preset=paper", "--model=sagan"), (0, 1)),
    # The preset is `deep` on CelebA and `concat` on MNIST. These are each set's other conditioning.
    concat=Entry("C-SAGAN, concat", CONCAT, (0, 1), ("celeba",)),
    deep=Entry("C-SAGAN, deep", ("--preset=paper", "--conditioning=deep"), (0,), ("mnist",)),
    # With `sagan` and `concat`, these separate the condition from the L1 term.
    condition_only=Entry("C-SAGAN, concat, no L1", (*CONCAT, "--l1_weight=0"), (0, 1)),
    l1_only=Entry("SAGAN with L1", ("--preset=paper", "--model=sagan", "--l1_weight=1e-5"), (0, 1)),
    cbn=Entry("C-SAGAN, cbn", ("--preset=paper", "--conditioning=cbn")),
    cgan=Entry("CGAN", ("--preset=paper", "--model=cgan")),
    dcgan=Entry("DCGAN", ("--preset=paper", "--model=dcgan")),
    wgan=Entry("WGAN", ("--preset=paper", "--model=wgan")),
    fast=Entry("fast", (*FAST, "--aux_weight=0.5")),
    steady=Entry("steady", STEADY),
    no_attention=Entry(
        "steady, no attention", (*STEADY, "--g_attention=none", "--d_attention=none")
    ),
    l1_weight=Entry("steady, weight L1 at 1e-5", (*STEADY, "--l1_weight=1e-5")),
    l1_pixel=Entry("steady, pixel L1 at 1", (*STEADY, "--l1_pixel=1")),
)


def get_conditions(dataset: str, model: str) -> tuple[str, ...]:
    """Return the conditions of a model's samples in the figures."""
    return () if "--model=sagan" in MODELS[model].flags else CONDITIONS[dataset]
