"""Decoding many images, on every core."""

import functools
import itertools
import zlib
from collections.abc import Generator, Iterable, Sequence

import numpy as np
from PIL import Image

from csagan_tf.data import images
from csagan_tf.data.dataset import Chunks, Dataset, LabelledFiles
from csagan_tf.data.images import Chunk, DecodeOptions
from csagan_tf.errors import UserError
from csagan_tf.image_size import format_size
from csagan_tf.utils import image_files, process_pool
from csagan_tf.utils.file_sources import FileSource
from csagan_tf.utils.warning_filters import suppress_warnings

BATCH_SIZE = 128  # Images that are decoded together.
TRAIT_STRIDE = 8  # Of opaque arrays, whose traits cost more time than the rest of their reading.
MAX_REQUEST_BYTES = 2**22  # Files go to a worker together, until they reach this size.


def is_image(files: FileSource, name: str) -> bool:
    """Return whether the file has an image's extension or an image's header."""
    if name.lower().endswith(image_files.EXTENSIONS):
        return True
    try:
        with files.open_file(name) as file, suppress_warnings():
            image_files.open_image(file)
    except Exception:  # Pillow's decoders raise many types.
        return False
    return True


def create_dataset(files: FileSource, labelled: LabelledFiles) -> Dataset:
    return Dataset(labelled, functools.partial(decode_files, files, labelled.files))


def _format_cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        raise error  # The image may be valid, so `skip_damaged` must not skip it.
    return str(getattr(error, "strerror", None) or error).strip()


def load_file(files: FileSource, name: str) -> bytes | str:
    """Return a file's bytes, or the cause of the failure."""
    try:
        return files.read_file(name, image_files.MAX_BYTES)
    except Exception as error:  # Each archive format raises its own types.
        return _format_cause(error)


def decode_loaded(contents: Sequence[bytes | str], options: DecodeOptions) -> list[Chunk | str]:
    def decode_file(data: bytes) -> Chunk | str:
        try:
            return images.preprocess_file(data, options)
        except Exception as error:  # Pillow's decoders raise many types.
            return _format_cause(error)

    with suppress_warnings():
        return [data if isinstance(data, str) else decode_file(data) for data in contents]


def decode_files(files: FileSource, names: Sequence[str], options: DecodeOptions) -> Chunks:
    def decode_batch(call: process_pool.Call, batch: Sequence[str]) -> list[Chunk | str]:
        results, request, byte_count = list[Chunk | str](), list[bytes | str](), 0
        for count, name in enumerate(batch, 1):
            request.append(load_file(files, name))
            byte_count += len(request[-1])
            if byte_count >= MAX_REQUEST_BYTES or count == len(batch):
                try:
                    results += call(decode_loaded, request, options)
                except process_pool.WorkerCrashError:
                    raise UserError(
                        f"Decoding crashed or ran out of memory between {batch[len(results)]} and "
                        f"{name}. Free some memory, or remove the image that causes it."
                    ) from None
                request, byte_count = [], 0
        return results

    worker_count = process_pool.get_cpu_count() if len(names) > BATCH_SIZE // 2 else 1
    batch_size = min(BATCH_SIZE, max(8, len(names) // (8 * worker_count)))
    batches = list(itertools.batched(names, batch_size, strict=False))
    for results in process_pool.map_ordered(decode_batch, batches, min(worker_count, len(batches))):
        yield from results


def compute_checksums(batch: np.ndarray) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(image).data) for image in batch]


def resize_arrays(batches: Iterable[np.ndarray], options: DecodeOptions) -> Generator[Chunk]:
    """Preprocess batches of uint8 `[n,H,W,C]`."""
    for batch in filter(len, batches):
        checksums, (_, height, width, channels) = compute_checksums(batch), batch.shape
        originals, is_opaque = batch[..., 0] if channels == 1 else batch, channels in (1, 3)
        examples = originals[: 0 if options.face else None : TRAIT_STRIDE if is_opaque else 1]
        traits = [images.measure_traits(Image.fromarray(example)) for example in examples]
        if format_size(width, height) != options.size or options.has_alpha or not is_opaque:
            try:
                results = [images.preprocess_image(Image.fromarray(x), options) for x in originals]
            except ValueError as error:
                raise UserError(f"An image is {error}.") from None
            batch = np.array([image for image, _ in results], np.uint8)
            checksums = [zlib.crc32(results[i][1].encode(), crc) for i, crc in enumerate(checksums)]
        yield Chunk(batch, checksums, traits)
