"""Choose among `lite`'s checkpoints, or score the shipped weights.

python -m scripts.lite.evaluate choose CONSEP/train RUN
python -m scripts.lite.evaluate score CONSEP/test MONUSEG
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pathomics.nuclei.lite import TYPE_NAMES
from pathomics.nuclei.segment import segment_nuclei
from pathomics.nuclei.truth import match_nuclei
from scripts.lite.augment import rescan, restain
from scripts.lite.datasets import HELD_ASIDE, Outlined, read_training_images, read_whole_images


@dataclass(frozen=True)
class Scores:
    """Panoptic quality and Dice are means over images; type accuracy is over all matched nuclei."""

    by_image: list[float]
    dice: float
    type_accuracy: float

    @property
    def panoptic_quality(self) -> float:
        return float(np.mean(self.by_image))

    def __str__(self) -> str:
        return f"PQ {self.panoptic_quality:.3f}, Dice {self.dice:.3f}, type accuracy {self.type_accuracy:.3f}"


def score(images: list[Outlined], weights: Path | None = None) -> Scores:
    qualities, dices, right = [], [], []
    for image in images:
        found = segment_nuclei(image.rgb, weights=weights)
        matching = match_nuclei(image.labels, found.labels)
        qualities.append(matching.panoptic_quality)
        true, predicted = image.labels > 0, found.labels > 0
        dices.append(2 * (true & predicted).sum() / (true.sum() + predicted.sum()))
        if image.types is not None:
            true_types = np.zeros(image.labels.max() + 1, int)
            true_types[image.labels] = image.types
            pairs = zip(matching.true_labels, matching.found_labels, strict=True)
            right += [TYPE_NAMES[true_types[one] - 1] == found.types[other - 1] for one, other in pairs]
    return Scores(qualities, float(np.mean(dices)), float(np.mean(right)) if right else np.nan)


def choose(data: Path, checkpoints: list[Path]) -> None:
    """By mean PQ on the images held aside, as they are and restained."""
    plain = [image for image in read_training_images(data) if image.name in HELD_ASIDE]
    rng = np.random.default_rng(0)
    # Without labels the restaining cannot mark the nuclei.
    shifted = [replace(image, rgb=rescan(restain(image.rgb, 0 * image.labels, rng), rng)) for image in plain * 2]
    merits = {}
    for checkpoint in checkpoints:
        as_is, restained = score(plain, checkpoint), score(shifted, checkpoint)
        merits[checkpoint] = as_is.panoptic_quality + restained.panoptic_quality
        print(f"{checkpoint.name}: {as_is}; restained: {restained}", flush=True)
    print("best:", max(merits, key=merits.__getitem__))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=("choose", "score"))
    parser.add_argument("paths", type=Path, nargs="+")
    args = parser.parse_args()
    if args.action == "choose":
        data, *runs = args.paths
        choose(data, [path for run in runs for path in (sorted(run.glob("*.safetensors")) if run.is_dir() else [run])])
        return
    for folder in args.paths:
        scores = score(read_whole_images(folder))
        print(f"{folder}: {scores}; PQ by image {np.round(scores.by_image, 2).tolist()}")


if __name__ == "__main__":
    main()
