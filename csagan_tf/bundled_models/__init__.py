"""The trained models in the package: `NAME.safetensors`, each with the card `NAME.md`."""

from pathlib import Path

DIRECTORY = Path(__file__).parent
# The pretrained start for photos: a run directory without optimizer state.
BASE_NAME, BASE_DIRECTORY = "photos", DIRECTORY / "photos"


def list_models() -> dict[str, Path]:
    """Return each model's weights file by its name."""
    return {path.stem: path for path in sorted(DIRECTORY.glob("*.safetensors"))}
