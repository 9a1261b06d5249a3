"""The public sets as fields, by source."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from pathomics.core.settings import NETWORK_MPP
from pathomics.core.threads import Threads
from pathomics.nuclei.training.fields import ANY_TYPE, Field, Rule
from scripts.pantissue.atlas import LABELS
from scripts.support.nuclei_sets import read_training_images, read_whole_images

#: Source, split and field. Checkpoints are chosen on the split "aside", which is taken from "train".
Row = tuple[str, str, Field]
Rows = Iterator[Row]
_CONSEP_ASIDE = ("train_3", "train_6", "train_16")
# Whole slides, so that their scores speak for slides not seen.
_SLIDES_ASIDE = ("BS16", "giardia")
# The floors are model-labelled.
CARCINOMA = Rule.without("epithelium", main="tumour", floor=0.6)
GLANDS = Rule.without("tumour", main="epithelium", floor=0.4)
NO_TUMOUR = Rule.without("tumour")
_OF_CONTENT = {"carcinoma": CARCINOMA, "epithelium": GLANDS, "no tumour": NO_TUMOUR}
_OF_CONTENT["some carcinoma"] = Rule.without("epithelium", main="tumour", floor=0.35)
_OF_CONTENT["stroma"] = Rule.without("tumour", "epithelium")
_OF_CONTENT["gland"] = Rule(("epithelium", "lymphocyte"), "epithelium", 0.8)
# TCGA's images are of cancers. In these, some or all of the epithelium looks benign (model-labelled).
_TCGA_SETS = ("monuseg", "monusac", "brca_m2c")
_NOT_ONLY_CARCINOMA = re.compile(
    "A7-A13F|E2-A1B5|G2-A2EK|G9-6348|KB-A93J|RD-A8N9|A7-A0DB|A7-A5ZW|A7-A5ZX|AC-A2FK|G9-6356.*_6|IZ-A6M9.*_2"
)
_EPITHELIAL = Rule(("tumour", "epithelium"))


def _rules(types: pd.Series) -> list[Rule]:
    return [Rule(tuple(text.replace("dead", "other").split("|"))) if text else ANY_TYPE for text in types]


def _outline(field: Field, labels: NDArray, nuclei: pd.DataFrame) -> Field:
    field.add_outlines(labels, dict(zip(nuclei["label"], _rules(nuclei["type"]), strict=True)))
    return field


def _ruled(name: str, rgb: NDArray, rule: Rule) -> Field:
    field = Field(name, rgb)
    field.add_region(np.ones(rgb.shape[:2], bool), rule)
    return field


def _whole_images(data: Path, test: bool) -> Rows:
    types = pd.read_csv(data / "consep/nuclei.csv.gz")
    for source, folder in (("consep", "consep/test"), ("monuseg", "monuseg")) if test else [("consep", "consep/train")]:
        for one in (read_whole_images if test else read_training_images)(data / folder):
            split = "test" if test else "aside" if one.name in _CONSEP_ASIDE else "train"
            field = Field(one.name, one.rgb, exhaustive=True)
            yield source, split, _outline(field, one.labels, types[types["image"] == one.name])


def _marked(folder: Path, split: str) -> Rows:
    nuclei = pd.read_csv(folder / "nuclei.csv.gz", keep_default_na=False)

    def read(row: Any) -> Row:
        rgb, zoom = np.array(Image.open(folder / "images" / f"{row.image}.jpg")), round(row.mpp / NETWORK_MPP)
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        own = nuclei[nuclei["image"] == row.image]
        field = Field(row.image, rgb, exhaustive=bool(row.exhaustive))
        carcinoma = split == "train" and row.set in _TCGA_SETS and not _NOT_ONLY_CARCINOMA.search(row.image)
        if carcinoma:  # dots say which nuclei are epithelial; without them a floor must
            rule = Rule.without("epithelium", main="tumour", floor=0.55 * row.outlined)
            field.add_region(np.ones(rgb.shape[:2], bool), rule)
        if row.outlined:
            labels = np.array(Image.open(folder / "inst" / f"{row.image}.png"), np.uint16)
            _outline(field, labels.repeat(zoom, 0).repeat(zoom, 1), own)
        else:
            field.add_dots((own[["x", "y"]].to_numpy(float) + 0.5) * zoom - 0.5, _rules(own["type"]))
        if carcinoma:
            field.rules = [Rule(("tumour",)) if rule == _EPITHELIAL else rule for rule in field.rules]
        aside = split == "train" and zlib.crc32((row.patient or row.image).encode()) % 12 == 0
        return row.set, "aside" if aside else split, field

    with Threads() as threads:
        yield from threads.map(
            read, pd.read_csv(folder / "index.csv", keep_default_na=False).query("split == @split").itertuples()
        )


def _diagnosed(folder: Path, split: str) -> Rows:
    for row in pd.read_csv(folder / "index.csv").query("split == @split").itertuples():
        rule = CARCINOMA if row.neoplastic else GLANDS if row.content == "epithelium" else NO_TUMOUR
        field = _ruled(row.slide, np.array(Image.open(folder / row.file)), rule)
        yield "carcinoma" if row.neoplastic else "tumour-free", "aside" if row.slide in _SLIDES_ASIDE else split, field


def read_atlas_fields(folder: Path) -> Rows:
    """Those that `scripts.pantissue.atlas` cut, with the circles that lie in them."""
    circles = pd.read_csv(LABELS).query("radius > 0")
    for row in pd.read_csv(folder / "index.csv").itertuples():
        field = _ruled(row.slide, np.array(Image.open(folder / row.file)), _OF_CONTENT[row.content])
        zoom = len(field.rgb) / row.side
        for content, own in circles[circles["slide"] == row.slide].groupby("content"):
            inside = np.zeros_like(field.known)
            for x, y, radius in np.rint((own[["x", "y", "radius"]].to_numpy() - (row.left, row.top, 0)) * zoom):
                cv2.circle(inside, (int(x), int(y)), int(radius), 1, cv2.FILLED)
            if inside.any():
                field.add_region(inside > 0, _OF_CONTENT[content])
        yield "carcinoma" if "carcinoma" in row.content else "tumour-free", "train", field


def read_fields(data: Path, split: str, more: Iterable[Row] = ()) -> dict[str, list[Field]]:
    """`split` is train, aside or test. Only the last opens any test image."""
    theirs, fields = "test" if split == "test" else "train", defaultdict(list)
    readers = _whole_images(data, split == "test"), _marked(data / "nuclei", theirs), _diagnosed(data / "atlas", theirs)
    for source, own, field in chain(*readers, more):
        if own == split:
            fields[source].append(field)
    return fields
