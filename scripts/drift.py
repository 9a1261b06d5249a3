"""How far each feature family moves between 40x tissue and its 20x copy, on CoNSeP's test images and MoNuSeg.

python -m scripts.drift
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from pathomics import load_features
from pathomics.core.settings import ExtractionSettings, NucleiSettings
from pathomics.pipeline.extraction import extract_slides
from pathomics.pipeline.jobs import Plan, SlideJob
from scripts.support.places import DATA

_GROUPS = ("pNUC-Intensity", "pNUC-AreaShape", "pNUC-Texture", "pMENV", "pSCSD")


def _features(folder: Path, factor: int) -> pd.DataFrame:
    jobs, rows = [], {}
    folder.mkdir()
    for source in sorted([*DATA.glob("consep/test/images/*.png"), *DATA.glob("monuseg/images/*.png")]):
        Image.open(source).convert("RGB").reduce(factor).save(folder / source.name, compress_level=1)
        jobs.append(SlideJob(folder / source.name, source.stem, mpp=0.25 * factor))
    for outcome in extract_slides(Plan(folder, ExtractionSettings(nuclei=NucleiSettings("lite"))), jobs):
        with load_features(folder / f"{outcome.slide_id}.h5") as slide:
            enough = slide.type_counts["tumour"] >= 20
            rows[outcome.slide_id] = slide.summary.where(enough | ~slide.summary.index.str.startswith("pNUC"))
    return pd.DataFrame(rows).T


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fine, coarse = (_features(Path(folder) / str(factor), factor) for factor in (1, 2))
    print("features, images, shift in SDs between images (median and 90th percentile), median correlation")
    for group in _GROUPS:
        both = pd.concat([fine.filter(like=group), coarse.filter(like=group)], axis=1, keys=["fine", "coarse"]).dropna()
        varying = both["fine"].columns[(both["fine"].std() > 0) & (both["coarse"].std() > 0)]
        one, two = both["fine"][varying], both["coarse"][varying]
        median, high = np.percentile((two - one).abs().mean() / one.std(), [50, 90])
        print(f"{group:<16}{len(both):>3} {median:6.2f} {high:6.2f} {one.corrwith(two).median():6.2f}")


if __name__ == "__main__":
    main()
