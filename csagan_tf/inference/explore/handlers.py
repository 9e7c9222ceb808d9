"""Handles the page's requests for one model: a grid, a selected sample, or an edited upload."""

import base64
import functools
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

from csagan_tf.errors import UserError
from csagan_tf.inference import attention
from csagan_tf.inference.blending import Edit, Photo
from csagan_tf.inference.explore.model_info import (
    GRID_SIZE,
    UNSEEN_MESSAGE,
    Message,
    describe_model,
)
from csagan_tf.inference.explore.uploads import UploadStore
from csagan_tf.inference.interpolation import apply_slerp
from csagan_tf.inference.model import Model
from csagan_tf.inference.options import EditOptions
from csagan_tf.inference.user_images import OUT_OF_DISTRIBUTION_MESSAGE
from csagan_tf.labels import ANY
from csagan_tf.layers import SelfAttention
from csagan_tf.options import LatentOptions, ModelSourceOptions
from csagan_tf.settings import format_flag, get_fields
from csagan_tf.utils import image_grid
from csagan_tf.utils.shell import format_command

PREVIEW_SIZE = 768  # The longer side of a displayed photo.
MAP_COLOR = "#ffd228"  # The end of the legend's gradient in page.css.


class ExploreService:
    """Each request holds all that its response depends on, or the digest of an upload."""

    def __init__(
        self, model: Model, source: ModelSourceOptions, uploads: UploadStore, pretrained_dir: str
    ) -> None:
        self.model, self._source, self._uploads = model, source, uploads
        self._sampler, self._labels = model.sampler, model.sampler.labels
        self._pretrained_dir = pretrained_dir
        self._analyze_cached = functools.lru_cache(maxsize=16)(self._analyze_upload)
        self._edit_cached = functools.lru_cache(maxsize=64)(self._edit_upload)
        self.model_info = describe_model(
            model.sampler, source.run_dir or source.weights, model.step
        )
        self.model_info |= dict(
            id=uuid.uuid4().hex,  # A new value makes the page request its images again.
            has_attention=bool(self._sampler.generator.get_layers_by_type(SelfAttention)),
            can_edit=bool(self._labels.names),
        )
        self.render_grid(dict(seed=0, truncation=1, condition={}))  # Traces the graphs.

    def render_grid(self, request: Message) -> Message:
        """Each image is the first of its own seed, so that a command can generate it alone."""
        latent = LatentOptions(seed=request["seed"], truncation=request["truncation"])
        condition = self._parse_condition(request["condition"])
        seeds = range(latent.seed, latent.seed + GRID_SIZE)
        inputs = self._sampler.sample_inputs_per_seed(condition, seeds, latent.truncation)
        images = list(map(_encode_url, self.model.generate(*inputs)))
        return dict(images=images, warning=self._get_unseen_warning(condition))

    def render_sample(self, request: Message) -> Message:
        """Generate the image of `seed` with the labels of `change`, at `position` to `to_seed`."""
        latent = LatentOptions(seed=request["seed"], truncation=request["truncation"])
        condition, change = (self._parse_condition(request[k]) for k in ("condition", "change"))
        has_target = request["to_seed"] is not None
        seeds = [latent.seed, LatentOptions(seed=request["to_seed"] or 0).seed]
        z, originals = self._sampler.sample_inputs_per_seed(condition, seeds, latent.truncation)
        labels = np.where(change == ANY, originals, change).astype(np.float32)
        t = float(np.clip(request["position"], 0, 1)) * has_target
        inputs = apply_slerp(z[:1], z[1:], t) if t else z[:1], (1 - t) * labels[:1] + t * labels[1:]
        [image], [original] = (
            self.model.generate(*inputs),
            self.model.generate(z[:1], originals[:1]),
        )
        response: Message = dict(
            image=_encode_url(image),
            original=_encode_url(original),
            labels=self._get_active_names(originals[0]),
            warning=self._get_unseen_warning(np.where(change == ANY, condition, change)),
        )
        if has_target:
            response["target"] = _encode_url(self.model.generate(z[1:], labels[1:])[0])
        if not t:
            is_unchanged = (labels[0] == originals[0]).all()
            text = self._labels.format_condition(condition if is_unchanged else labels[0])
            response["command"] = self._format_command(
                "sample", condition=text, **vars(latent), num=1
            )
        if self.model_info["has_attention"]:
            point = request.get("point")
            response["maps"] = self._render_maps(image, inputs, point) if point else []
        return response

    def _render_maps(
        self, image: np.ndarray, inputs: tuple[np.ndarray, np.ndarray], point: attention.Point
    ) -> list[Message]:
        points = attention.parse_points([point], image.shape)
        return [
            dict(
                title=maps.title,
                image=_encode_url(
                    attention.render_overlay(image, maps.pixel_weights[0], MAP_COLOR)
                ),
                max_weight=float(maps.pixel_weights.max()),
            )
            for maps in attention.compute_attention_maps(self._sampler.generator, *inputs, points)
        ]

    def store_upload(self, content: bytes) -> Message:
        preview = _encode_url(self.model.preprocess_image(content))
        return dict(preview=preview, digest=self._uploads.add_file(content))

    def render_edit(self, request: Message) -> Message:
        """Return a preview or, with `full_size`, the image at the upload's resolution."""
        known, change = (self._parse_condition(request[k]) for k in ("known", "change"))
        photo, analysis = self._analyze_cached(request["digest"], tuple(known))
        strength = EditOptions(strength=request["strength"]).strength
        edit = self._edit_cached(request["digest"], tuple(known), tuple(change), strength)
        if request.get("full_size"):
            photo = self.model.read_photo(self._uploads.get_file(request["digest"]))
            return dict(image=_encode_url(photo.apply_edit(edit)))
        condition, to_condition = map(self._labels.format_condition, (known, change))
        flags = dict(image=str(request["name"]), condition=condition, to_condition=to_condition)
        flags |= dict(pretrained_dir=self._pretrained_dir)
        warnings = [
            OUT_OF_DISTRIBUTION_MESSAGE * (not analysis.is_in_distribution),
            self._get_unseen_warning(np.where(change == ANY, known, change)),
        ]
        return dict(
            image=_encode_url(photo.apply_edit(edit)),
            original=_encode_url(photo.pixels),
            labels=self._get_active_names(analysis.labels),
            warning=" ".join(warnings).strip(),
            command=to_condition and self._format_command("edit", **flags, strength=strength),
        )

    def _analyze_upload(self, digest: str, known: tuple[int, ...]) -> tuple[Photo, Any]:
        photo = self.model.read_photo(self._uploads.get_file(digest)).create_preview(PREVIEW_SIZE)
        editor = self.model.get_editor(self._pretrained_dir)
        return photo, editor.analyze_image(photo.model_input, np.array(known, np.int32))

    def _edit_upload(
        self, digest: str, known: tuple[int, ...], change: tuple[int, ...], strength: float
    ) -> Edit:
        _, analysis = self._analyze_cached(digest, known)
        return self.model.get_editor().compute_edit(analysis, np.array(change, np.int32), strength)

    def _get_unseen_warning(self, condition: np.ndarray) -> str:
        return "" if self._labels.has_match(condition) else UNSEEN_MESSAGE

    def _parse_condition(self, values: Mapping[str, int]) -> np.ndarray:
        condition = self._labels.parse_condition(None)
        for name, value in values.items():
            if name not in self._labels.names:
                raise UserError(f"This model has no label {name!r}.")
            index = self._labels.names.index(name)
            condition[self._labels.get_exclusive_indices(index) if value else []] = 0
            condition[index] = bool(value)
        return condition

    def _get_active_names(self, row: np.ndarray) -> list[str]:
        indices = [row.argmax()] if self._labels.is_multiclass else np.flatnonzero(row > 0.5)
        return [self._labels.names[index] for index in indices]

    def _format_command(self, command: str, **values: Any) -> str:
        """Omit each flag that has its default value, except the seed."""
        fields = get_fields(ModelSourceOptions, LatentOptions, EditOptions)
        defaults = {name: field.default for name, field in fields.items() if name != "seed"}
        items = (vars(self._source) | values).items()
        flags = [format_flag(*item) for item in items if item not in defaults.items()]
        return format_command(["csagan", command, *flags])


def _encode_url(image: np.ndarray) -> str:
    return "data:image/png;base64," + base64.b64encode(image_grid.encode_png(image)).decode()
