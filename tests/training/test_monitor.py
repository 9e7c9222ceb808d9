import numpy as np

import csagan_tf
from csagan_tf.data import cache
from csagan_tf.evaluation.metrics import compute_fid
from csagan_tf.runs import checkpoints
from csagan_tf.runs.run_directory import Run
from csagan_tf.training.logs.monitor import Monitor, extract_random_features
from tests.support import prepare_dataset, run_command


def test_the_score_sees_noise_and_translation():
    real = np.array(prepare_dataset("mnist_small").images[::5])
    real, other = real[::2], real[1::2]
    noise = np.random.default_rng(0).normal(0, 20, other.shape)
    sets = (other, (other + noise).clip(0, 255), np.roll(other, 8, 1))
    same, *degraded = (
        compute_fid(extract_random_features(real), extract_random_features(x)) for x in sets
    )
    assert min(degraded) > 2 * same


def test_a_collapse_after_resuming_warns_and_leaves_the_best_generator(run_copy):
    run, sampler = Run.open(run_copy), csagan_tf.load(run_copy).sampler
    best = checkpoints.get_best_path(run_copy).read_bytes()
    monitor = Monitor(run, cache.prepare_dataset(run.data), sampler)
    assert monitor.score_step(40)[1] is None
    sampler.generator.to_image.kernel.assign(0 * sampler.generator.to_image.kernel)
    values, warning = monitor.score_step(50)
    assert values["variety"] < 0.01 and "collapsed" in warning and "step 30" in warning
    assert checkpoints.get_best_path(run_copy).read_bytes() == best
    run_command("sample", "--run_dir=run", "--checkpoint=best", "--num=1")


def test_training_on_never_leaves_a_worse_best_generator(run_copy):
    run = Run.open(run_copy)
    data = cache.prepare_dataset(run.data)

    def best_score():
        return Monitor(run, data, csagan_tf.load(run_copy, "best").sampler)._best.score

    assert checkpoints.load_state(run_copy, "best")["step"] == 30
    assert extract_random_features(data.images).shape == (48, 128)
    before = best_score()
    run_command("--run_dir=run", "--steps=34", "--checkpoint_steps=1")
    assert best_score() <= before


def test_one_labels_collapse_is_named_once(run_copy):
    run, sampler = Run.open(run_copy), csagan_tf.load(run_copy).sampler
    data = cache.prepare_dataset(run.data)
    images, labels = data.get_examples(slice(None))

    def iterate_with_collapsed_label(condition, num, seed):
        for _, rows in sampler.iterate_inputs(condition, num, seed):
            alike = [np.flatnonzero((labels == row).all(1)) for row in rows]
            yield images[
                [0 if row[2] else np.random.choice(a) for row, a in zip(rows, alike, strict=True)]
            ]

    np.random.seed(0)
    monitor = Monitor(run, data, sampler)
    sampler.iterate_images = iterate_with_collapsed_label
    values, warning = monitor.score_step(1000)
    assert values["collapsed_labels"] == 1 and warning.endswith("alike.\n  colour=red")
    assert monitor.score_step(2000)[1] is None
