"""Runs the commands and the examples in the docs, at a tiny size."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import csagan_tf
from csagan_tf.data.readers import mnist
from csagan_tf.training.logs import monitor
from tests.support import ROOT, run_command, write_image

PAGES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in (
            "own-data",
            "training",
            "sampling",
            "export",
            "python",
            "extending",
            "evaluation",
            "reproduction",
        )
    ),
]
ATTRIBUTES = "Male Black_Hair Blond_Hair Smiling Eyeglasses Wearing_Hat Mouth_Slightly_Open"
SMALLER = dict(
    train=["--width=2", "--batch_size=2", "--steps=2", "--image_size=16"], evaluate=["--num=20"]
)


def write_datasets():
    random = np.random.default_rng(0)
    for index in range(8):
        write_image(f"celeba/img_align_celeba/{index}.jpg", (30 * index, 0, 0), (178, 218))
        write_image(f"flowers/{('roses', 'tulips')[index % 2]}/{index}.jpg", (0, 30 * index, 0))
        write_image(f"photos/{index}.jpg", 30 * index)
    rows = [f"{index}.jpg {' '.join(random.choice(['1', '-1'], 7))}" for index in range(8)]
    Path("celeba/list_attr_celeba.txt").write_text("\n".join(["8", ATTRIBUTES, *rows]))
    rows = [f"{index}.jpg,{('red', 'blue')[index % 2]},{index // 4}" for index in range(8)]
    Path("photos.csv").write_text("\n".join(["file,colour,has_hat", *rows]))
    Path("mnist").mkdir()
    Path("mnist/train-images-idx3-ubyte").write_bytes(
        np.array([2051, 2, 28, 28], ">u4").tobytes() + random.bytes(1568)
    )
    Path("mnist/train-labels-idx1-ubyte").write_bytes(
        np.array([2049, 2], ">u4").tobytes() + b"\0\1"
    )
    Image.new("RGB", (40, 60)).save("portrait.jpg")
    shutil.copytree(ROOT / "experiments", "experiments", ignore=shutil.ignore_patterns("*.py*"))


def test_commands_and_examples(monkeypatch):
    write_datasets()
    monkeypatch.setattr(monitor, "EXAMPLE_COUNT", 32)
    with np.load(mnist.SMALL) as digits:
        np.savez("few.npz", images=digits["images"][:100], labels=digits["labels"][:100])
    monkeypatch.setattr(mnist, "SMALL", Path("few.npz").resolve())
    train, tiny = csagan_tf.train, dict(width=2, batch_size=2, steps=2, image_size=16)
    monkeypatch.setattr(csagan_tf, "train", lambda *data, **given: train(*data, **given | tiny))
    ran = set()
    for page in PAGES:
        for language, code in re.findall(
            r"```(bash|python)\n(.*?)```", (ROOT / page).read_text(), re.S
        ):
            if language == "python":
                exec(code, {})
                continue
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if (
                    program in ("csagan", "./run.sh")
                    and arguments
                    and arguments[0] not in ("test", "explore", "--help")
                ):
                    attention = ["--g_attention=8"] * ("--flagfile" in line)
                    overrides = [*SMALLER.get(arguments[0], []), *attention]
                    names = tuple(flag.partition("=")[0] + "=" for flag in overrides)
                    run_command(*(a for a in arguments if not a.startswith(names)), *overrides)
                    ran.add(arguments[0])
    assert ran == {
        "train",
        "inspect",
        "sample",
        "evaluate",
        "attention",
        "interpolate",
        "export",
        "edit",
    }


def test_links_anchors_and_images_exist():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("csagan_tf/*/*.md")]
    for page in pages:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{page.name}: {name}#{anchor}"
