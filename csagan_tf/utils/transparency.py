"""Conversions of RGBA arrays `[...,4]` from 0 to 255. Grey and RGB arrays pass through."""

import numpy as np

RGBA_CHANNELS = 4
MID_GREY = 128  # Both white and black shapes are visible on it.
CHECKER_LEVELS, CHECKER_SIZE = (255, 224), 8


def has_alpha(images: np.ndarray) -> bool:
    return images.shape[-1] == RGBA_CHANNELS


def has_binary_alpha(images: np.ndarray) -> bool:
    """Return whether there is an alpha channel, and it holds only 0 and 255."""
    return has_alpha(images) and bool(np.isin(images[..., 3], (0, 255)).all())


def flatten_alpha(images: np.ndarray, background: float | np.ndarray = MID_GREY) -> np.ndarray:
    """Composite uint8 `images` over the grey level `background`."""
    if not has_alpha(images):
        return images
    alpha = images[..., 3:] / np.float32(255)
    return np.rint(images[..., :3] * alpha + background * (1 - alpha)).astype(np.uint8)


def flatten_on_checkerboard(image: np.ndarray) -> np.ndarray:
    """Return one image `[H,W,C]` as a figure shows it."""
    if not has_alpha(image):
        return image
    parity = (np.indices(image.shape[:2]) // CHECKER_SIZE).sum(0) % 2
    return flatten_alpha(image, np.take(CHECKER_LEVELS, parity)[..., None])


def premultiply_pixels(images: np.ndarray) -> np.ndarray:
    """Scale uint8 colours by their alpha, so that a blend ignores the invisible ones."""
    if not has_alpha(images):
        return images
    return np.concatenate([flatten_alpha(images, 0), images[..., 3:]], -1)


def unpremultiply_pixels(images: np.ndarray, is_binary: bool = False) -> np.ndarray:
    """Invert `premultiply_pixels`. With `is_binary`, alpha is then rounded to 0 or 255."""
    if not has_alpha(images):
        return images
    colors, alpha = np.split(images.astype(np.float32), [3], -1)
    colors = np.rint(255 * colors / np.maximum(alpha, 1)).clip(0, 255)
    alpha = 255 * np.rint(alpha / 255) if is_binary else alpha
    return np.concatenate([colors * (alpha > 0), alpha], -1).astype(np.uint8)
