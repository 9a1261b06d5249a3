"""Drawn H&E-like fields, for the demo and for tests. They are not tissue."""

import cv2
import numpy as np
from numpy.typing import NDArray

MPP = 0.25
_HAEMATOXYLIN, _EOSIN = np.array([0.65, 0.70, 0.29]), np.array([0.10, 0.95, 0.25])


def _noise(rng: np.random.Generator, side: int, grain: float) -> NDArray:
    field = cv2.GaussianBlur(rng.standard_normal((side, side)), (0, 0), grain)
    return field / field.std()


def draw_field(
    rng: np.random.Generator, *, lymphocytes: int, tumour_radius_px: float, side: int = 768
) -> NDArray[np.uint8]:
    """Glands of large, open nuclei in a stroma with spindle cells and small dark lymphocytes."""
    rows, columns = np.mgrid[:side, :side]
    haematoxylin = 0.10 + 0.03 * _noise(rng, side, 3)
    fibres = cv2.GaussianBlur(rng.standard_normal((side, side)), (0, 0), 9, sigmaY=1.5)
    eosin = np.clip(0.42 + 0.13 * fibres / fibres.std(), 0.05, None)
    chromatin, taken = _noise(rng, side, 1.3), np.zeros((side, side), np.uint8)

    def add_nucleus(x: float, y: float, axes: tuple[float, float], angle: float, depth: float, speckle: float) -> None:
        box = np.s_[max(int(y) - 40, 0) : int(y) + 40, max(int(x) - 40, 0) : int(x) + 40]
        across, down = columns[box] - x, rows[box] - y
        along, normal = across * np.cos(angle) + down * np.sin(angle), down * np.cos(angle) - across * np.sin(angle)
        radius = np.hypot(along / axes[0], normal / axes[1])
        if not taken[box][radius < 1.05].any():
            taken[box][radius < 1] = 1
            stain = depth + speckle * chromatin[box] + 0.45 * np.exp(-(((radius - 0.92) / 0.12) ** 2))
            haematoxylin[box] = np.where(radius < 1, stain, haematoxylin[box])

    glands = np.zeros((side, side), bool)
    for centre in np.array([[0.27, 0.28], [0.73, 0.33], [0.47, 0.74]]) * side + rng.normal(0, 8, (3, 2)):
        reach = side * rng.uniform(0.19, 0.21)
        distance = np.hypot(columns - centre[0], rows - centre[1])
        glands |= distance < reach
        haematoxylin[distance < reach] += 0.28 + 0.05 * chromatin[distance < reach]
        eosin[distance < reach] = 0.42
        haematoxylin[distance < 0.2 * reach], eosin[distance < 0.2 * reach] = 0.03, 0.06
        for angle, share in zip(rng.uniform(0, 2 * np.pi, 500), np.sqrt(rng.uniform(0.2, 0.75, 500)), strict=True):
            x, y = centre + reach * share * np.array([np.cos(angle), np.sin(angle)])
            size = tumour_radius_px * rng.uniform(0.85, 1.15)
            add_nucleus(x, y, (1.5 * size, 0.85 * size), angle + rng.normal(0, 0.2), 0.72, 0.2)
    stroma = np.argwhere(~glands)
    for y, x in rng.choice(stroma, lymphocytes):
        add_nucleus(x, y, (rng.uniform(8, 10), rng.uniform(7.5, 9)), rng.uniform(0, np.pi), 1.7, 0.12)
    for y, x in rng.choice(stroma, 50):
        add_nucleus(x, y, (rng.uniform(16, 24), rng.uniform(4, 6)), rng.normal(0, 0.25), 0.9, 0.12)
    density = cv2.GaussianBlur(haematoxylin[..., None] * _HAEMATOXYLIN + eosin[..., None] * _EOSIN, (0, 0), 0.9)
    return np.clip(245 * np.exp(-density) + rng.normal(0, 2, (side, side, 3)), 0, 255).astype(np.uint8)
