"""The training images, with what their outlines, dots or diagnoses say of each pixel."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from pathomics.core.settings import NETWORK_MPP
from scripts.lite.datasets import HELD_ASIDE, read_training_images
from scripts.pantissue.network import TYPE_NAMES

UNKNOWN, BACKGROUND, NUCLEUS = range(3)
_DOT_PX, _CLEAR_OF_DOTS_PX = 6, 36
# Whole slides, so that their scores speak for slides not seen.
_SLIDES_HELD_ASIDE = ("BS16", "giardia")
# Model-labelled: the least share of the nuclear area that is of the field's own kind.
_FLOORS = {"carcinoma": ("tumour", 0.65), "epithelium": ("epithelium", 0.45)}


@dataclass(frozen=True)
class Example:
    """At the network's pixel size. `allowed` has a bit for each type that a nucleus there may have; 0 says nothing.

    `labels` is all 0 unless the image is outlined. `floor` is a type and its least share of the nuclear area.
    """

    name: str
    source: str
    held_aside: bool
    rgb: NDArray[np.uint8]
    labels: NDArray[np.uint16]
    known: NDArray[np.uint8]
    allowed: NDArray[np.uint8]
    floor: tuple[str, float] = ("other", 0.0)


def bits(types: str) -> int:
    """Of names joined by |."""
    return sum(1 << TYPE_NAMES.index(name) for name in types.replace("dead", "other").split("|") if name)


def _outlined(name: str, source: str, aside: bool, rgb: NDArray, labels: NDArray, nuclei: pd.DataFrame) -> Example:
    allowed = np.zeros(max(labels.max(), nuclei["label"].max() if len(nuclei) else 0) + 1, np.uint8)
    allowed[nuclei["label"]] = [bits(types) for types in nuclei["type"]]
    known = np.where(labels > 0, NUCLEUS, BACKGROUND).astype(np.uint8)
    return Example(name, source, aside, rgb, labels, known, allowed[labels])


def _dotted(name: str, source: str, aside: bool, rgb: NDArray, dots: pd.DataFrame, exhaustive: bool) -> Example:
    known = np.full(rgb.shape[:2], BACKGROUND if exhaustive else UNKNOWN, np.uint8)
    allowed = np.zeros_like(known)
    centres = dots[["x", "y"]].round().astype(int).to_numpy().tolist()
    for centre in centres:
        cv2.circle(known, centre, _CLEAR_OF_DOTS_PX, UNKNOWN, -1)
    for centre, types in zip(centres, dots["type"], strict=True):
        cv2.circle(known, centre, _DOT_PX - 2, NUCLEUS, -1)
        cv2.circle(allowed, centre, 2 * _DOT_PX, bits(types), -1)
    return Example(name, source, aside, rgb, np.zeros_like(known, np.uint16), known, allowed)


def _labelled(folder: Path) -> Iterator[Example]:
    nuclei = pd.read_csv(folder / "nuclei.csv.gz", keep_default_na=False)
    for row in pd.read_csv(folder / "index.csv", keep_default_na=False).query("split == 'train'").itertuples():
        rgb, zoom = np.array(Image.open(folder / "images" / f"{row.image}.jpg")), round(row.mpp / NETWORK_MPP)
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        own, aside = nuclei[nuclei["image"] == row.image], zlib.crc32((row.patient or row.image).encode()) % 12 == 0
        if row.outlined:
            labels = np.array(Image.open(folder / "inst" / f"{row.image}.png"), np.uint16)
            yield _outlined(row.image, row.set, aside, rgb, labels.repeat(zoom, 0).repeat(zoom, 1), own)
        else:
            yield _dotted(row.image, row.set, aside, rgb, own.assign(x=own.x * zoom, y=own.y * zoom), row.exhaustive)


def _diagnosed(folder: Path) -> Iterator[Example]:
    for row in pd.read_csv(folder / "index.csv").query("split == 'train'").itertuples():
        rgb = np.array(Image.open(folder / row.file))
        nothing = np.zeros(rgb.shape[:2], np.uint8)
        allowed = nothing + bits("other|lymphocyte|stroma|" + ("tumour" if row.neoplastic else "epithelium"))
        source, floor = "carcinoma" if row.neoplastic else "tumour-free", _FLOORS.get(row.content, Example.floor)
        aside = row.slide in _SLIDES_HELD_ASIDE
        yield Example(row.file, source, aside, rgb, nothing.astype(np.uint16), nothing, allowed, floor)


def read_examples(data: Path) -> list[Example]:
    """Only the training splits."""
    types = pd.read_csv(data / "consep/nuclei.csv.gz")
    consep = [
        _outlined(one.name, "consep", one.name in HELD_ASIDE, one.rgb, one.labels, types[types["image"] == one.name])
        for one in read_training_images(data / "consep/train")
    ]
    return [*consep, *_labelled(data / "nuclei"), *_diagnosed(data / "atlas")]
