"""Windows behaviour, simulated: its code page, its registry, its file locks and its shell."""

import builtins
import codecs
import dataclasses
import io
import mimetypes
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import csagan_tf
from csagan_tf.commands import flags
from csagan_tf.data.config import DataConfig
from csagan_tf.errors import UserError, on_command_line
from csagan_tf.inference import loading
from csagan_tf.inference.explore import server
from csagan_tf.labels import Labels
from csagan_tf.options import ModelSourceOptions
from csagan_tf.runs import checkpoints, settings_file
from csagan_tf.runs.run_directory import Run
from csagan_tf.training.logs import progress
from csagan_tf.utils import outputs


@pytest.fixture
def _cp1252_locale(monkeypatch):
    def open_file(file, mode="r", buffering=-1, encoding=None, *arguments, **keywords):
        if "b" not in mode and encoding in (None, "locale"):
            encoding = "cp1252"
        return original(file, mode, buffering, encoding, *arguments, **keywords)

    original = io.open
    monkeypatch.setattr(io, "open", open_file)
    monkeypatch.setattr(builtins, "open", open_file)
    monkeypatch.setattr(io, "text_encoding", lambda encoding, *_: encoding)


@pytest.mark.usefixtures("_cp1252_locale")
@pytest.mark.parametrize(("name", "has_subdirectories"), [("猫", True), ("aux", False)])
def test_sample_directory_takes_any_class_name(trained_run, name, has_subdirectories):
    labels = Labels((name, "b", "c", "d"), np.eye(4, dtype=np.uint8), np.ones(4, np.int64))
    snapshot, _ = loading.load_snapshot(trained_run, "latest")
    model = csagan_tf.Model(dataclasses.replace(snapshot, data_labels=labels))
    model.write_samples("x/", name, num=1)
    assert Path("x", name * has_subdirectories, "000000.png").exists()
    assert name in Path("x/labels.csv").read_text(encoding="utf-8") and outputs.is_managed_output(
        Path("x")
    )


@pytest.mark.usefixtures("_cp1252_locale")
def test_flagfiles_are_read_as_utf8():
    settings_file.write_settings(Path("inner.flags"), DataConfig(dataset="猫"))
    text = "--flagfile=inner.flags\r\n// A comment.\r\n--labels=café.csv\r\n"
    Path("outer.flags").write_bytes(codecs.BOM_UTF8 + text.encode())
    parsed = flags.parse_flags(["--flagfile=outer.flags"], [DataConfig])
    assert (parsed["dataset"], parsed["labels"]) == ("猫", "café.csv")
    Path("inner.flags").write_bytes(b"--flagfile=outer.flags")
    with pytest.raises(UserError, match="includes itself"):
        flags.parse_flags(["--flagfile=outer.flags"], [DataConfig])


def test_page_mime_types_ignore_the_registry(trained_run, monkeypatch):
    mimetypes.init()
    for suffix in server.MIME_TYPES:
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    client = server.create_app(csagan_tf.load(trained_run), ModelSourceOptions()).test_client()
    actual = [client.head(path).mimetype for path in ("/", "/page.js", "/page.css")]
    assert actual == ["text/html", "text/javascript", "text/css"]


def test_checkpoints_are_saved_while_a_reader_has_files_open(run_copy, monkeypatch):
    def deny_if_open(function):
        def call_unless_open(*paths):
            if open_paths.intersection(map(Path, paths)):
                raise PermissionError
            return function(*paths)

        return call_unless_open

    run, state = Run.open(run_copy), checkpoints.load_state(run_copy)
    open_paths = {checkpoints.get_best_path(run_copy), *checkpoints.list_checkpoints(run_copy)}
    monkeypatch.setattr(os, "replace", deny_if_open(os.replace))
    monkeypatch.setattr(os, "unlink", deny_if_open(os.unlink))
    monkeypatch.setattr(time, "sleep", lambda _: open_paths.clear())
    monkeypatch.setattr(checkpoints, "OLDER_COUNT", 0)
    checkpoints.save_checkpoint(run, state | dict(step=tf.constant(40)))
    checkpoints.save_best(run, 40, {})
    checkpoints.save_checkpoint(run, state | dict(step=tf.constant(50)))
    assert list(map(checkpoints.get_step, checkpoints.list_checkpoints(run_copy))) == [50, 40, 30]
    assert checkpoints.load_state(run_copy, "best")["step"] == 40


@pytest.mark.parametrize(
    ("platform", "run_dir", "expected"),
    [
        ("win32", r"runs\my run", r'"--run_dir=runs\my run"'),
        ("win32", r"runs\a&b", r"--run_dir=runs\a^&b"),
        ("linux", "runs/my run", "'--run_dir=runs/my run'"),
    ],
)
def test_resume_command_is_quoted_for_the_platform(monkeypatch, platform, run_dir, expected):
    monkeypatch.setattr(sys, "platform", platform)
    with on_command_line.set(True):
        assert progress.format_status(Path(run_dir), 1, 2).endswith(f"csagan train {expected}")
