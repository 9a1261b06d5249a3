"""Made-up carcinoma. In the atlas nearly all cohesive epithelium is normal, so its look alone would seem to say so."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pathomics.nuclei.training.fields import Field, Rule

_ENLARGED = (1.35, 1.85)


def _ripples(side: int, wave_px: float, rng: np.random.Generator) -> NDArray[np.float32]:
    knots = rng.standard_normal((round(side / wave_px),) * 2, np.float32)
    return cv2.resize(knots, (side, side), interpolation=cv2.INTER_CUBIC)


def atypical(normal: Field, seed: int) -> Field:
    """A part of a square field, with nuclei that are larger and less alike in size, shape and darkness."""
    rng = np.random.default_rng(seed)
    side, zoom, wave_px = len(normal.rgb), rng.uniform(*_ENLARGED), rng.uniform(30, 60)
    places = np.indices((side, side), np.float32)
    places += rng.uniform(0.03, 0.08) * wave_px * np.stack([_ripples(side, wave_px, rng) for _ in range(2)])
    rows, columns = places / zoom + rng.uniform(0, side - side / zoom, (2, 1, 1)).astype(np.float32)
    rgb = cv2.remap(normal.rgb, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT).astype(np.float32)
    # Sharpening and a second compression hide that it was enlarged.
    rgb = np.clip(rgb + rng.uniform(0.2, 1.2) * (rgb - cv2.GaussianBlur(rgb, (0, 0), 1.5)), 1, 255)
    rgb = 255 * (rgb / 255) ** np.exp(0.1 * _ripples(side, wave_px, rng))[..., None]
    _, encoded = cv2.imencode(".jpg", rgb[..., ::-1].astype(np.uint8), (cv2.IMWRITE_JPEG_QUALITY, 75))
    field = Field(normal.name, cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    field.add_region(np.ones((side, side), bool), Rule.without("epithelium"))
    return field
