import errno
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import csagan_tf
from csagan_tf.commands import COMMANDS, flags
from csagan_tf.config import Config
from csagan_tf.data.config import DataConfig
from csagan_tf.runs import settings_file
from csagan_tf.settings import split_overrides
from tests.support import ROOT, run_command, run_python

PAPER_FLAGFILE = f"--flagfile={ROOT}/experiments/celeba_paper.flags"


def test_help_and_import_need_no_tensorflow_and_define_no_flags():
    script = """
import sys, csagan_tf.main, absl.flags
csagan_tf.main.main(["train", "--help"])
assert not {"tensorflow", "keras", "matplotlib"} & set(sys.modules)
assert "run_dir" not in absl.flags.FLAGS
"""
    assert run_python(script).startswith("Usage: csagan train")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_a_commands_own_flags_and_an_example(name, capsys):
    run_command(name, "--help")
    text = capsys.readouterr().out
    assert f"Example: csagan {name}" in text and ("--g_lr" in text) == (name == "train")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["smaple"], "nearest are: sample"),
        (["--widht=3"], "nearest are: width"),
        (["sample", "--width=3"], "no use for --width"),
        (["--steps=many"], "--steps=many"),
        (["--g_lr=nan"], "--g_lr=nan is out of range"),
        (["--image_size=8"], "from 16 to 256"),
        (["--preset=quick"], "paper, fast"),
        (["--g_attention=x"], "must be numbers"),
        (["--flagfile=gone"], "gone"),
        (["--dataset=gone"], "doesn't exist"),
        (["--dataset=celeba", "--data_dir=."], "list_attr_celeba.txt"),
        (["sample"], "--run_dir"),
        (["sample", "--run_dir=digits"], "as --weights=digits"),
        (["sample", "--run_dir=."], "not a run directory"),
        (["sample", "--run_dir=x", "--checkpoint=Best"], "--checkpoint=Best is not latest, best"),
        ([PAPER_FLAGFILE, "--model=sagan"], "would override --model=sagan"),
        ([PAPER_FLAGFILE, "--preset=fast"], "would override --preset=fast"),
        ([PAPER_FLAGFILE, "--image_size=32"], "--g_attention=16,32 doesn't fit 32x32"),
        (["sample", "--num=2", "--num", "3"], "Received: --num=2 and --num=3"),
        (["sample", "--run_dir=a", "--run_dir=b"], "Received: --run_dir=a and --run_dir=b"),
        (["--mirror", "--nomirror"], "Received: --mirror and --nomirror"),
        (["train", "photos"], "Unexpected 'photos'"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(run_failing_command, arguments, message):
    assert message in run_failing_command(*arguments)
    assert not list(Path().iterdir())


def test_typed_flags_override_a_flagfile():
    Path("shared.flags").write_text("# Both commands.\n--width=3\n--seed=1\n--num=4\n")
    assert flags.parse_flags(["--seed=2", "--flagfile", "shared.flags"], [Config], ["num"]) == dict(
        width=3, seed=2
    )


def test_a_flag_may_be_repeated_with_an_equal_value_or_in_a_flagfile():
    Path("x.flags").write_text("--width=3\n--width=4\n")
    arguments = ["--seed=2", "--seed=02", "--flagfile=x.flags"]
    assert flags.parse_flags(arguments, [Config]) == dict(width=4, seed=2)


NAMES = st.text("ab ,\"'é#=-", min_size=1).filter(lambda text: text == text.strip())


@given(
    st.lists(NAMES, max_size=3),
    st.floats(0, 10),
    st.booleans(),
    st.lists(st.sampled_from([4, 8]), max_size=2),
)
def test_settings_survive_a_flagfile(names, rate, mirror, sides):
    data, config = (
        DataConfig(label_columns=tuple(names)),
        Config(g_lr=rate, mirror=mirror, g_attention=tuple(sides)),
    )
    settings_file.write_settings(Path("x.flags"), data, config)
    given = flags.parse_flags(["--flagfile=x.flags"], [DataConfig, Config])
    for stated in (given, settings_file.read_settings(Path("x.flags"))):
        assert [c.apply_to() for c in split_overrides(stated, DataConfig, Config)] == [data, config]


def test_version_flag_prints_the_version(capsys):
    run_command("--version")
    assert capsys.readouterr().out == f"csagan {csagan_tf.__version__}\n"


def test_inaccessible_directory_is_not_reported_as_missing(run_failing_command, monkeypatch):
    stat = os.stat

    def deny_search(path, **kwargs):  # File modes don't restrict root, which runs CI.
        if str(path).startswith(f"locked{os.sep}"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return stat(path, **kwargs)

    Path("locked").mkdir()
    monkeypatch.setattr(os, "stat", deny_search)
    for arguments in (["sample", "--run_dir=locked"], ["inspect", "--dataset=locked/photos"]):
        assert "Permission denied: locked" in run_failing_command(*arguments)


def test_progress_bar_starts_no_process():
    script = """
import psutil
from csagan_tf.utils.progress_bars import TransientProgressBar
list(TransientProgressBar(range(3)))
print(psutil.Process().children())
"""
    assert run_python(script) == "[]\n"
