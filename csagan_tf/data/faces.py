"""CelebA's preprocessing in tf.data: decode, crop the face to 128x128, and resize it."""

import itertools
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from csagan_tf.data import decoding
from csagan_tf.data.dataset import Chunks
from csagan_tf.data.images import CELEBA_FACE, CELEBA_SIZE, Chunk, DecodeOptions
from csagan_tf.utils import process_pool
from csagan_tf.utils.file_sources import FileSource

LEFT, TOP, RIGHT, BOTTOM = CELEBA_FACE
WINDOW, ALIGNED_SHAPE = (TOP, LEFT, BOTTOM - TOP, RIGHT - LEFT), (*CELEBA_SIZE[::-1], 3)
MAX_JPEG_BYTES = 2**18  # An aligned face has about 7,000.
PREFETCH_SIZE = 1024  # Files that are read while the previous ones are decoded.


def _map_faces(
    examples: tf.data.Dataset, crop: Callable[..., tuple], options: DecodeOptions
) -> tf.data.Dataset:
    """Return the `(key, face)` pairs of `crop`, with each face resized."""

    @tf.autograph.experimental.do_not_convert
    def resize_face(*example: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        key, face = crop(*example)
        resized = tf.image.resize(face, (options.size,) * 2, "bicubic", antialias=True)
        return key, tf.saturate_cast(tf.round(resized), tf.uint8)

    # A call is short, so each core needs a queue.
    return examples.map(resize_face, 16 * process_pool.get_cpu_count())


def _decode_jpegs(jpegs: dict[int, bytes], options: DecodeOptions) -> dict[int, np.ndarray]:
    """Return the faces by their keys, without those that TensorFlow can't read."""

    def decode_face(key: tf.Tensor, data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        is_aligned = tf.assert_equal(tf.io.extract_jpeg_shape(data), ALIGNED_SHAPE)
        with tf.control_dependencies([is_aligned]):
            return key, tf.io.decode_and_crop_jpeg(data, WINDOW, 3, dct_method="INTEGER_ACCURATE")

    keys, contents = tf.constant(list(jpegs)), tf.constant(list(jpegs.values()))
    faces = _map_faces(tf.data.Dataset.from_tensor_slices((keys, contents)), decode_face, options)
    batches = faces.ignore_errors().batch(decoding.BATCH_SIZE).as_numpy_iterator()
    return {key: face for batch in batches for key, face in zip(*batch, strict=True)}


def _is_plain_jpeg(data: bytes) -> bool:
    """TensorFlow ignores colour profiles, and may miss a truncation below the crop."""
    is_complete = data.startswith(b"\xff\xd8") and data.endswith(b"\xff\xd9")
    return is_complete and len(data) <= MAX_JPEG_BYTES and b"ICC_PROF" not in data


def decode_files(files: FileSource, names: Sequence[str], options: DecodeOptions) -> Chunks:
    """Files that TensorFlow rejects go to Pillow, which reads them or reports the cause."""

    def load_jpegs(batch: Sequence[int]) -> tuple[Sequence[int], dict[int, bytes]]:
        contents = ((index, decoding.load_file(files, names[index])) for index in batch)
        return batch, {i: d for i, d in contents if isinstance(d, bytes) and _is_plain_jpeg(d)}

    batches = itertools.batched(range(len(names)), PREFETCH_SIZE, strict=False)
    with ThreadPoolExecutor(1) as reader:
        for batch, jpegs in reader.map(load_jpegs, batches, buffersize=1):
            faces = _decode_jpegs(jpegs, options) if jpegs else {}
            for index in batch:
                if index in faces:
                    yield Chunk(faces[index][None], [zlib.crc32(jpegs[index])])
                else:
                    yield from decoding.decode_files(files, [names[index]], options)


def decode_examples(images: tf.data.Dataset, options: DecodeOptions) -> Chunks:
    """Preprocess the uint8 images of `ALIGNED_SHAPE` that tensorflow-datasets decodes."""
    pairs = _map_faces(images, lambda x: (x, tf.image.crop_to_bounding_box(x, *WINDOW)), options)
    for originals, faces in pairs.batch(decoding.BATCH_SIZE).prefetch(1).as_numpy_iterator():
        yield Chunk(faces, decoding.compute_checksums(originals))
