"""Score networks, by name or by file: on the images held aside to choose among them, or on the test splits.

python -m scripts.pantissue.evaluate DATA aside RUN/*.safetensors
python -m scripts.pantissue.evaluate DATA test lite pantissue
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from pathomics.core.settings import NETWORK_MPP
from pathomics.networks.devices import resolve_devices
from pathomics.networks.settings import ComputeSettings
from pathomics.nuclei.finder import NucleusFinder, load_finder
from pathomics.nuclei.segment import Segmentation, scaled_image, segment_slide
from pathomics.nuclei.settings import NucleiSettings
from pathomics.nuclei.training.fields import Field
from pathomics.nuclei.training.scores import outline_score, region_types, share_of, type_scores
from scripts.pantissue.data import GLANDS, read_fields

Figures = Iterator[tuple[str, float]]
_GLAS_MPP = 0.62


def _tumour_share(types: list[list[str]]) -> float:
    return share_of(Counter(name for own in types for name in own), ["tumour"]).value


def _segment(finder: NucleusFinder, rgb: NDArray[np.uint8], mpp: float = NETWORK_MPP) -> Segmentation:
    return segment_slide(scaled_image(rgb, mpp), finder)


def score(sources: dict[str, list[Field]], finder: NucleusFinder) -> Figures:
    for source, fields in sources.items():
        if finder.runner.needs_samples:  # a set stands for a slide
            finder.runner.prepare([fields[index * len(fields) // 16].rgb[:256, :256] for index in range(16)])
        pairs = [(field, _segment(finder, field.rgb)) for field in fields]
        if outlines := outline_score(pairs):
            yield f"{source}: PQ", outlines.value
        for rule, f1 in sorted(type_scores(pairs).items(), key=lambda item: item[0].allowed):
            yield f"{source}: F1 {' or '.join(rule.allowed)}", f1.value
        if regions := region_types(pairs):
            for slide in (name for name, count in Counter(field.name for field in fields).items() if count > 1):
                yield f"{slide}: tumour", _tumour_share([found.types for field, found in pairs if field.name == slide])
            for name in ("tumour", "epithelium"):
                yield f"{source}: {name}", share_of(sum(regions.values(), Counter()), [name]).value
        if GLANDS in regions:
            yield f"{source}: epithelium in fields of it", share_of(regions[GLANDS], ["epithelium"]).value


def other_checks(data: Path, finder: NucleusFinder) -> Figures:
    table = pd.read_csv(data / "glas/labels.csv").iloc[::4]
    for grade, rows in table.groupby(np.where(table["label"] == "benign", table["grade"], table["label"])):
        images = (np.array(Image.open(data / "glas" / name).convert("RGB")) for name in rows["file"])
        yield f"glas, {grade}: tumour", _tumour_share([_segment(finder, rgb, _GLAS_MPP).types for rgb in images])
    collagen = np.array(Image.open(data / "cases/collagen.png").convert("RGB"))
    yield "collagen: tumour nuclei", _segment(finder, collagen).types.count("tumour")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("split", choices=("aside", "test"))
    parser.add_argument("networks", nargs="+")
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    sources, columns = read_fields(args.data, args.split), {}
    for network in args.networks:
        settings = NucleiSettings(weights=network) if Path(network).is_file() else NucleiSettings(network)
        finder = load_finder(settings, resolve_devices("auto")[0], ComputeSettings(precision=args.precision))
        figures = [*score(sources, finder), *(other_checks(args.data, finder) if args.split == "test" else ())]
        columns[Path(network).stem] = dict(figures)
    print(pd.DataFrame(columns).round(3).to_string())


if __name__ == "__main__":
    main()
