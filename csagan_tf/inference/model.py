"""The object that `train` and `load` return. It starts TensorFlow on first use."""

import functools
import importlib.util
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from csagan_tf.errors import UserError, format_option
from csagan_tf.inference import export_summary, options
from csagan_tf.inference.conditions import Condition, format_condition
from csagan_tf.labels import ANY
from csagan_tf.memorization.checker import CopyChecker
from csagan_tf.options import LatentOptions
from csagan_tf.runs import checkpoints, copy_checks, log, weights_file
from csagan_tf.runs.overwrite_guard import validate_output_path
from csagan_tf.runs.run_data import prepare_run_data
from csagan_tf.runs.run_directory import Run
from csagan_tf.settings import split_overrides
from csagan_tf.snapshot import Snapshot
from csagan_tf.utils import outputs, paths, runtime

if TYPE_CHECKING:
    from csagan_tf.inference.batches import SampleRequest
    from csagan_tf.inference.blending import Photo
    from csagan_tf.inference.editing import Editor
    from csagan_tf.inference.sampler import Sampler
    from csagan_tf.utils.image_grid import EncodedImage

type PathLike = str | os.PathLike[str]


def _require_extra(module: str, extra: str, feature: str) -> None:
    if not importlib.util.find_spec(module):
        raise UserError(f"{feature} needs the extra [{extra}]. Install it: pip install {module}")


class Model:
    """A trained generator with its labels.

    A `condition` names labels, as in `"Male,Smiling=0"`, `7`, `["Male", "Smiling=0"]` or
    `{"Male": 1, "Smiling": 0}`. The others follow the training data. `seed` determines them and
    the latents. `truncation` scales the latents: below 1, images are cleaner and less diverse.
    """

    def __init__(self, snapshot: Snapshot, run: Run | None = None, source: str = "") -> None:
        self._snapshot, self._run, self._source = snapshot, run, source
        self._preprocessing = weights_file.get_preprocessing(snapshot, run)
        self._editor: Editor | None = None
        self.config, self.geometry, self.step = snapshot.config, snapshot.geometry, snapshot.step
        self.label_names, self.run_dir = snapshot.labels.names, run.path if run else None

    def __repr__(self) -> str:
        size, origin = self.geometry.format_size(), f" of {self.run_dir}" * bool(self.run_dir)
        labels = self._snapshot.labels.format_summary()
        return f"<csagan_tf.Model: {size}, {labels}, step {self.step:,}{origin}>"

    @functools.cached_property
    def sampler(self) -> Sampler:
        runtime.start_tensorflow()
        from csagan_tf.inference.sampler import Sampler

        return Sampler.from_snapshot(self._snapshot)

    def get_editor(self, pretrained_dir: str = "") -> Editor:
        if not self._editor:
            sampler = self.sampler
            from csagan_tf.inference import editing

            self._editor = editing.create_editor(sampler, pretrained_dir)
        return self._editor

    @property
    def log(self) -> dict[str, np.ndarray]:
        """The run's log as columns, such as `step` and `d_loss`. Missing values are NaN."""
        return log.read_columns(self._require_run("`log`").path)

    def sample(
        self, condition: Condition = None, num: int = 16, seed: int = 0, truncation: float = 1.0
    ) -> np.ndarray:
        """Return uint8 images `[num,H,W,C]`. Image i doesn't depend on `num`."""
        request = self._create_request([condition], seed, truncation, num=num)
        return np.concatenate(list(request.iterate_images()))

    def generate(self, z: Any, condition: Any) -> np.ndarray:
        """Return uint8 images for latents `z` `[N,128]` and complete labels `condition` `[N,K]`."""
        return self.sampler.generate_images(z, condition)

    def grid(
        self,
        *conditions: Condition,
        balanced: bool | None = None,
        num: int | None = None,
        seed: int = 0,
        truncation: float = 1.0,
        scale: int | None = None,
    ) -> EncodedImage:
        """Return a figure with a labelled row of `num` images for each condition.

        With `balanced`, `num` is divided among the labels, and each has a row. That is the
        default when no condition is given and there are up to 40 labels.
        """
        if balanced is None:
            balanced = not conditions and 0 < len(self.label_names) <= 40
        settings = dict(balanced=balanced, num=num, scale=scale)
        request = self._create_request(conditions, seed, truncation, **settings)
        return request.render_grid()

    def write_samples(
        self,
        output: PathLike,
        *conditions: Condition,
        balanced: bool = False,
        num: int | None = None,
        counts: Sequence[int] = (),
        seed: int = 0,
        truncation: float = 1.0,
        overwrite: bool = False,
        scale: int | None = None,
    ) -> int:
        """Write a `.png`, `.pdf` or `.svg` grid, an `.npz` or a directory. Return the count.

        `counts` has a count for each condition. An `.npz` or a directory of earlier samples is
        replaced only with `overwrite`.
        """
        overwrite = options.SampleOptions(overwrite=overwrite).overwrite
        kinds = [".png", ".pdf", ".svg", ".npz", "/"]
        path, kind = validate_output_path(output, kinds, "samples", self._run, overwrite=overwrite)
        settings = dict(balanced=balanced, num=num, counts=counts, scale=scale)
        request = self._create_request(conditions, seed, truncation, **settings)
        match kind:
            case ".png" | ".pdf" | ".svg":
                request.render_grid().write_file(path)
            case ".npz":
                request.write_npz(path)
            case _:
                request.write_directory(path, overwrite)
        return request.total

    def _create_request(
        self, conditions: Iterable[Condition], seed: int, truncation: float, **settings: Any
    ) -> SampleRequest:
        """`settings` are fields of `SampleOptions`."""
        texts = self._validate_conditions(*conditions)
        latent = LatentOptions(seed=seed, truncation=truncation)
        sample_options = options.SampleOptions(condition=texts, **settings)
        if sample_options.balanced and (texts or not self.label_names):
            raise UserError(
                f"{format_option('balanced')} needs a model with labels, and no "
                f"{format_option('condition')}. Received: {texts or 'a model without labels'}"
            )
        sampler = self.sampler
        from csagan_tf.inference import batches

        return batches.create_request(sampler, sample_options, latent)

    def _validate_conditions(self, *conditions: Condition) -> list[str]:
        """Return `conditions` as text. An unknown label is rejected before TensorFlow starts."""
        texts = [format_condition(condition, self._snapshot.labels) for condition in conditions]
        for text in texts:
            self._snapshot.labels.parse_condition(text)
        return texts

    def attention(
        self,
        condition: Condition = None,
        points: str | Sequence[tuple[int, int]] = "",
        seed: int = 0,
        truncation: float = 1.0,
        image: PathLike | None = None,
    ) -> EncodedImage:
        """Return a figure of where the pixels `points`, each `(x, y)`, attend in one sample.

        Its `data` holds each attention layer's weights `[points, key rows, key columns]`. With
        an `image` file, they are the discriminator's, for that image.
        """
        if image and truncation != 1:
            received = format_option("truncation", truncation)
            raise UserError(f"{format_option('image')} uses no latent. Remove {received}.")
        request = self._create_request([condition], seed, truncation, num=1)
        from csagan_tf.inference import attention
        from csagan_tf.models.batch import normalize_images

        pairs = attention.parse_points(points, self.geometry.shape)
        x, labels = next(request.iterate_inputs())
        if image:
            run, pixels = self._require_run(format_option("image")), self.preprocess_image(image)
            network, x = (
                attention.load_discriminator(run, self.step),
                normalize_images(pixels[None]),
            )
        else:
            network, pixels = self.sampler.generator, self.generate(x, labels)[0]
        maps = attention.compute_attention_maps(network, x, labels, pairs)
        return attention.render_figure(pixels, maps, pairs)

    def interpolate(
        self,
        condition: Condition = None,
        to_condition: Condition = None,
        seed: int = 0,
        to_seed: int | Sequence[int] = (),
        num: int = 1,
        frames: int | None = None,
        truncation: float = 1.0,
        animated: bool = False,
        fps: float | None = None,
        scale: int | None = None,
    ) -> EncodedImage:
        """Return `num` interpolations to another condition or seed, or through several seeds.

        The result is a strip or, if `animated`, a GIF. Its `data` is uint8 `[frames,num,H,W,C]`.
        """
        settings = dict(to_seed=to_seed, num=num, frames=frames, fps=fps, scale=scale)
        path_options = self._get_interpolation_options(condition, to_condition, settings)
        latent, sampler = LatentOptions(seed=seed, truncation=truncation), self.sampler
        from csagan_tf.inference import interpolation

        suffix = ".gif" if animated else ".png"
        return interpolation.render_interpolation(sampler, path_options, latent, suffix)

    def write_interpolation(
        self,
        output: PathLike,
        condition: Condition = None,
        to_condition: Condition = None,
        seed: int = 0,
        truncation: float = 1.0,
        **settings: Any,
    ) -> Path:
        """Write a `.png` strip, a `.gif`, a `.webp`, an `.mp4` or a directory of frames.

        `settings` are the other flags of `csagan interpolate`, such as `to_seed` and `fps`.
        """
        path_options = self._get_interpolation_options(condition, to_condition, settings)
        fps, scale, overwrite = path_options.fps, path_options.scale, path_options.overwrite
        purpose = (
            "samples" if outputs.get_output_kind(output) == "/" else options.INTERPOLATION_PURPOSE
        )
        kinds = [".png", ".gif", ".webp", ".mp4", "/"]
        path, kind = validate_output_path(output, kinds, purpose, self._run, overwrite=overwrite)
        if kind == ".mp4":
            _require_extra("av", "video", format_option("output", output))
        latent, sampler = LatentOptions(seed=seed, truncation=truncation), self.sampler
        from csagan_tf.inference import animation, interpolation

        if kind not in (".mp4", "/"):
            interpolation.render_interpolation(sampler, path_options, latent, kind).write_file(path)
            return path
        frames = interpolation.generate_frames(sampler, path_options, latent, animated=True)
        if kind == ".mp4":
            animation.write_mp4(path, frames, fps, scale)
        else:
            animation.write_frames(path, frames, scale, overwrite)
        return path

    def _get_interpolation_options(
        self, condition: Condition, to_condition: Condition, settings: Mapping[str, Any]
    ) -> options.InterpolationOptions:
        start, end = self._validate_conditions(condition, to_condition)
        [overrides] = split_overrides(settings, options.InterpolationOptions)
        return overrides.apply_to(condition=start, to_condition=end)

    def preprocess_image(self, image: Any) -> np.ndarray:
        """Return a file or uint8 pixels as training would read them, uint8 `[H,W,C]`."""
        from csagan_tf.inference import user_images

        return user_images.read_image(image, self.geometry, self._preprocessing)

    def read_photo(self, image: Any) -> Photo:
        from csagan_tf.inference import user_images

        return user_images.read_photo(image, self.geometry, self._preprocessing)

    def edit(
        self,
        image: Any,
        to_condition: Condition,
        condition: Condition = None,
        strength: float = 1.0,
        output: PathLike = "",
        pretrained_dir: PathLike = "",
    ) -> EncodedImage:
        """Return `image`, a file or uint8 pixels, with the labels `to_condition`.

        `condition` names labels that the image has now; the others are estimated. `strength`
        scales the change. The result's `data` is uint8 `[H,W,C]`, at the image's own size. It is
        also written to any `output`. An image that is unlike the training data gets a warning.
        `pretrained_dir` holds the feature network for class edits, if it can't be downloaded.
        """
        from csagan_tf.inference import user_images

        labels, strength = self._snapshot.labels, options.EditOptions(strength=strength).strength
        texts = self._validate_conditions(to_condition, condition)
        target, known = map(labels.parse_condition, texts)
        if (target == ANY).all() or (isinstance(image, str) and not image):
            raise UserError(
                f"An edit needs a file as {format_option('image')}, and labels as "
                f"{format_option('to_condition')}. This model has {labels.format_summary()}."
            )
        photo, is_path = self.read_photo(image), isinstance(image, str | os.PathLike)
        inputs = [str(paths.expand_path(image).resolve())] if is_path else []

        def validate_path(path: PathLike) -> Path:
            purpose = user_images.EDIT_PURPOSE
            return validate_output_path(path, [".png"], purpose, self._run, inputs)[0]

        if output:
            validate_path(output)
        editor = self.get_editor(os.fspath(pretrained_dir))
        analysis = editor.analyze_image(photo.model_input, known)
        if not analysis.is_in_distribution:
            warning = user_images.OutOfDistributionWarning(user_images.OUT_OF_DISTRIBUTION_MESSAGE)
            warnings.warn(warning, stacklevel=2)
        pixels = photo.apply_edit(editor.compute_edit(analysis, target, strength))
        result = user_images.EditedImage.from_pixels(pixels, validate_path)
        if output:
            result.save(output)
        return result

    def export(self, output: PathLike = "", format: str | None = None, force: bool = False) -> Path:
        """Write the model for use elsewhere, and return its path.

        A `format` of `"saved_model"`, `"litert"`, `"onnx"` or `"html"` runs without this package,
        and `"weights"` is one small file that `load` reads. The default follows from the extension
        of `output`. With no `output`, it goes into the run directory, or else into the current one
        under the model's name. A model that copies its training images needs `force`.
        """
        settings = options.ExportOptions(output=os.fspath(output), format=format, force=force)
        kind = options.EXPORT_FORMATS[format := settings.resolve_format()]
        source = "" if self.run_dir else self._source
        default_name = "saved_model" if kind == "/" else f"model{kind}"
        if source:  # Otherwise one model's export would replace another's.
            default_name = Path(source).stem + kind.replace("/", "_saved_model")
        output = output or (self.run_dir or Path()) / default_name
        path, _ = validate_output_path(output, [kind], "an export", self._run, [source])
        if format in ("onnx", "html"):
            _require_extra("tf2onnx", "onnx", format_option("format", format))
        if (check := self._copy_check) and check.memorized and not settings.force:
            raise UserError(
                f"{check.format_failure()} Anyone with the export could reproduce them. Export an "
                f"earlier {format_option('checkpoint')}, or add {format_option('force', True)}."
            )
        sampler = self.sampler
        from csagan_tf.inference import export

        match format:
            case "weights":
                snapshot = export.cast_to_float16_if_safe(self._snapshot, sampler)
                weights_file.write_weights(path, snapshot, self._preprocessing)
            case "saved_model":
                export.export_saved_model(sampler, path)
            case "litert":
                export.export_litert(self._snapshot, path)
            case "onnx":
                export.export_onnx(sampler, path)
            case "html":
                from csagan_tf.inference.explore import html_export

                html_export.export_html(sampler, self.step, path)
        return path

    def describe_export(self, format: str = "weights") -> str:
        """Return what an export in `format` holds, and whether it copies training images."""
        format = options.ExportOptions(format=format).resolve_format()
        return export_summary.format_summary(self._snapshot, format, self._copy_check)

    @functools.cached_property
    def _copy_check(self) -> copy_checks.CopyCheck | None:
        """The run's check of this step, else a new one, else that of the nearest step."""
        if not self._run:
            return None
        nearest = copy_checks.find_nearest_check(self._run.path, self.step)
        if nearest and nearest.step == self.step:
            return nearest
        try:
            _, data = prepare_run_data(self._run, self._run.data)
        except UserError, OSError:  # Exporting doesn't require the training data.
            return nearest
        if data.digest != self._run.digest:
            return nearest
        return CopyChecker(data, self.config.conditional).check_generator(self.generate, self.step)

    def get_checkpoint(self) -> tuple[Path, str]:
        """Return the run directory and the checkpoint that hold this generator."""
        path = self._require_run("`evaluate`").path
        if checkpoints.get_path(path, self.step).exists():
            return path, str(self.step)
        best = checkpoints.read_state(checkpoints.get_best_path(path), "step")
        if not (best and best["step"] == self.step):
            raise UserError(f"{path} no longer holds step {self.step:,}. Load the run again.")
        return path, "best"

    def _require_run(self, caller: str) -> Run:
        if not self._run:
            raise UserError(f"{caller} needs a model that was loaded from a run directory.")
        if Run.open(self._run.path).run_id != self._run.run_id:
            raise UserError(f"{self._run.path} now holds another run than this model's.")
        return self._run
