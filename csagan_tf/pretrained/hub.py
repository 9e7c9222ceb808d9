"""Weights from a local directory, from the Hugging Face cache, or downloaded from the hub."""

import dataclasses
import hashlib
import re
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy

from csagan_tf.errors import UserError, format_option
from csagan_tf.utils import paths
from csagan_tf.utils.progress_bars import TransientProgressBar

WEIGHTS_FILENAME = "model.safetensors"
TIMEOUT_SECONDS = 10  # For each metadata request.
TRANSIENT_STATUS_CODES = frozenset({408, 429, *range(500, 600)})


class WeightsUnavailableError(UserError):
    """The weights are not on this machine, and can't be downloaded."""


def download_weights(
    repository: str, revision: str, validate_size: Callable[[int], None] = lambda _: None
) -> Path:
    """Return the local path of `WEIGHTS_FILENAME` at `revision`: a branch, a tag or a commit hash.

    A cached commit needs no request. After a transient failure, a branch or tag falls back to its
    last complete download, with a warning. Without one, the request is retried with backoff.
    `validate_size` receives the size in bytes before the download starts.
    """
    import huggingface_hub as client

    cache_entry = client.try_to_load_from_cache(repository, WEIGHTS_FILENAME, revision=revision)
    cached_path = Path(cache_entry) if isinstance(cache_entry, str) else None
    if cached_path and re.fullmatch("[0-9a-f]{40}", revision):
        return cached_path
    try:
        metadata = client.get_hf_file_metadata(
            client.hf_hub_url(repository, WEIGHTS_FILENAME, revision=revision),
            timeout=TIMEOUT_SECONDS,
            retry_on_errors=not cached_path,
        )
        validate_size(metadata.size or 0)
        # The client moves a branch's cached ref before it downloads. Downloading the commit first
        # keeps that ref on a complete file.
        for name in (metadata.commit_hash or revision, revision):
            path = client.hf_hub_download(
                repository, WEIGHTS_FILENAME, revision=name, tqdm_class=TransientProgressBar
            )
        return Path(path)
    # The Xet backend raises RuntimeError.
    except (client.errors.HTTPError, OSError, RuntimeError) as error:
        response = getattr(error, "response", None)
        cause = type(error).__name__
        if response is not None:
            cause = f"HTTP {response.status_code}"
        elif isinstance(error, OSError) and error.filename:
            cause = f"{error.strerror}: {error.filename}"
        message = f"Can't download {WEIGHTS_FILENAME} from {repository} at {revision} ({cause})."
        if response is not None and response.status_code not in TRANSIENT_STATUS_CODES:
            message += " It doesn't exist, or it is private and needs `hf auth login`."
            if cached_path:
                message += f" The cached copy is hf:{repository}@{cached_path.parent.name}."
            raise WeightsUnavailableError(message) from None
        if not cached_path:
            raise WeightsUnavailableError(f"{message} Check the network, or retry.") from None
        warnings.warn(f"{message} Using the cached commit {cached_path.parent.name}.", stacklevel=2)
        return cached_path


@dataclasses.dataclass(frozen=True)
class Weights:
    """The `model.safetensors` of one commit of a repository on huggingface.co."""

    repository: str
    revision: str
    sha256: str

    @property
    def relative_path(self) -> Path:
        """The file's path inside `pretrained_dir`, as a clone of the repository has it."""
        return Path(self.repository.rpartition("/")[2], WEIGHTS_FILENAME)

    def load_arrays(self, pretrained_dir: str = "") -> dict[str, np.ndarray]:
        """Return the verified arrays by name. With `pretrained_dir`, nothing is downloaded."""
        path = paths.expand_path(pretrained_dir) / self.relative_path
        if not pretrained_dir:
            path = self._download_file()
        elif not path.is_file():
            raise WeightsUnavailableError(
                f"{format_option('pretrained_dir', pretrained_dir)} has no {self.relative_path}. "
                f"Save {self._url} there."
            )
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise UserError(
                f"{path.resolve()} is corrupt, or is not {self.repository}: its SHA-256 checksum "
                f"is wrong. Replace it with {self._url}."
            )
        return safetensors.numpy.load(content)

    @property
    def _url(self) -> str:
        repository_url = f"https://huggingface.co/{self.repository}"
        return f"{repository_url}/resolve/{self.revision}/{WEIGHTS_FILENAME}"

    def _download_file(self) -> Path:
        try:
            return download_weights(self.repository, self.revision)
        except WeightsUnavailableError as error:
            raise WeightsUnavailableError(
                f"{error} To work offline, save {self._url} as {self.relative_path} in a "
                f"directory, and give that directory as {format_option('pretrained_dir')}."
            ) from None


# The projected discriminator's backbone. It is defined here so that it needs no TensorFlow import.
EFFICIENTNET_WEIGHTS = Weights(
    "timm/efficientnet_lite0.ra_in1k",
    "29046ba6cc39eacfd5c7e6ffc1ae6188cfaa7609",
    "96c33bc4ce15e6f834b0f7da41d4bae33547fff1e88e0ba1e812a148693d5dd4",
)
