"""Random crops that look as if other laboratories had stained and scanned them."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

# Optical densities of haematoxylin and eosin (Ruifrok and Johnston 2001), and what they leave unexplained.
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.0, 0.0, 0.0]])
_STAINS[2] = np.cross(_STAINS[0], _STAINS[1])
_STAINS /= np.linalg.norm(_STAINS, axis=1, keepdims=True)
_UNMIX = np.linalg.inv(_STAINS).astype(np.float32)
_DENSITIES = -np.log(np.arange(1, 257, dtype=np.float32) / 256)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _density(rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    return cv2.LUT(rgb, _DENSITIES)


def _power(moments: NDArray, exponent: float) -> NDArray:
    values, vectors = np.linalg.eigh(moments)
    return vectors * np.maximum(values, 1e-6) ** exponent @ vectors.T


class Look(NamedTuple):
    """What gives a laboratory away: the second moments of its tissue's optical densities, and its finest detail."""

    moments: NDArray
    sharpness: float

    @classmethod
    def of(cls, rgb: NDArray[np.uint8]) -> "Look":
        step = 1 + len(rgb) // 400  # a sample of the pixels is enough for colours
        density = _density(rgb)
        grey = cv2.transform(density, np.full((1, 3), 1 / 3))
        sample, darkness = density[::step, ::step], grey[::step, ::step]
        tissue = sample[darkness >= min(0.15, np.median(darkness))]
        fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 3))
        return cls(tissue.T @ tissue / len(tissue), float(np.std(grey - fine) / (np.std(fine - coarse) + 1e-6)))

    def imitate(self, other: "Look", rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Give a crop that has this look the other, by the linear map that moves colours least. White stays white."""
        root, inverse = _power(self.moments, 0.5), _power(self.moments, -0.5)
        density = cv2.transform(_density(rgb), inverse @ _power(root @ other.moments @ root, 0.5) @ inverse)
        gain = float(np.clip((other.sharpness / (self.sharpness + 1e-6)) ** 2, 0.1, 2.5))
        density += (gain - 1) * (density - cv2.GaussianBlur(density, (0, 0), 1))
        return np.clip(256 * np.exp(-np.maximum(density, 0)) - 1, 0, 255).astype(np.uint8)


def restain(rgb: NDArray[np.uint8], labels: NDArray[np.uint16], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Change the amount, hue and contrast of both stains. Some crops stay close to the original."""
    strength = 0.25 if rng.random() < 0.25 else 1.0
    haematoxylin, eosin, rest = cv2.split(cv2.transform(_density(rgb), _UNMIX.T))
    haematoxylin = 0.8 * (np.maximum(haematoxylin, 1e-6) / 0.8) ** (_log_uniform(rng, 0.75, 1.5) ** strength)
    if strength == 1 and rng.random() < 0.4:
        # CoNSeP's nuclei are pale and open; elsewhere many are filled with dense chromatin.
        gains = rng.uniform(0.4, 1.2, int(labels.max()) + 1).astype(np.float32) * rng.uniform(0.1, 0.9)
        gains[0] = 0
        filling = cv2.GaussianBlur(gains[labels], (0, 0), rng.uniform(1.0, 2.2))
        haematoxylin += filling * (0.5 + 0.7 * np.minimum(haematoxylin, 1))
    haematoxylin *= _log_uniform(rng, 0.55, 2.2) ** strength
    eosin *= _log_uniform(rng, 0.4, 2.8) ** strength
    if strength == 1 and rng.random() < 0.4:
        # Dense cytoplasm and stroma, which must not be taken for nuclei however dark they are.
        tissue = np.clip(cv2.GaussianBlur(haematoxylin + eosin, (0, 0), 1.0) * 2.5 - 0.4, 0, 1)
        eosin += tissue * rng.uniform(0, 0.7)
        haematoxylin += tissue * rng.uniform(0, 0.25)
    stains = _STAINS + strength * rng.normal(0, 0.1, (3, 3))
    stains[1] += strength * rng.uniform(0, 1, 3) * (0.25, 0, 0.45)
    stains[:2] = np.abs(stains[:2])
    stains /= np.linalg.norm(stains, axis=1, keepdims=True)
    light = np.exp(-np.maximum(cv2.transform(cv2.merge([haematoxylin, eosin, rest]), stains.T), 0))
    saturation = 1 / 3 + (np.eye(3) - 1 / 3) * _log_uniform(rng, 0.5, 1.35) ** strength
    black = strength * rng.uniform(0, 0.16) * rng.uniform(0.4, 1.3, 3)
    white = 1 + strength * (rng.uniform(-0.12, 0.08) + rng.normal(0, 0.02, 3))
    display = 255 * np.column_stack([(white - black)[:, None] * saturation, black])
    return np.clip(cv2.transform(light, display), 0, 255).astype(np.uint8)


def rescan(rgb: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Change focus, magnification, noise and compression."""
    pixels = rgb.astype(np.float32)
    optics = rng.random()
    if optics < 0.2:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1.6))
    elif optics < 0.35:
        shrink = rng.uniform(0.35, 0.7)
        small = cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        pixels = cv2.resize(small, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    elif optics < 0.6:
        pixels += rng.uniform(0.3, 1.5) * (pixels - cv2.GaussianBlur(pixels, (0, 0), rng.uniform(1, 2.5)))
    if rng.random() < 0.4:
        pixels += cv2.merge([rng.uniform(1, 8) * rng.standard_normal(rgb.shape[:2], np.float32)] * 3)
    rgb = np.clip(pixels, 0, 255).astype(np.uint8)
    if rng.random() < 0.25:
        _, encoded = cv2.imencode(".jpg", rgb, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))))
        rgb = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    return rgb


def random_view(centre: NDArray, crop_px: int, rng: np.random.Generator, zoom: float) -> Callable[..., NDArray]:
    """What cuts the same turned, mirrored and scaled crop from each plane of an image."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.integers(4) * np.pi / 2
    stretch = _log_uniform(rng, 1 / zoom, zoom) * np.exp(rng.normal(0, 0.07, 2)) * np.array([rng.choice((-1, 1)), 1])
    linear = stretch[:, None] * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])

    def warp(
        plane: NDArray, interpolation: int = cv2.INTER_NEAREST, border: int = cv2.BORDER_CONSTANT, margin: int = 0
    ) -> NDArray:
        side = crop_px + 2 * margin
        to_image = np.column_stack([linear, centre - linear @ (side / 2, side / 2)])
        return cv2.warpAffine(
            plane, to_image, (side, side), flags=interpolation | cv2.WARP_INVERSE_MAP, borderMode=border
        )

    return warp
