"""Cut the fields that `atlas_labels.csv` names from the Pathology Atlas's training slides.

python -m scripts.pantissue.atlas DATA CLONES FIELDS

CLONES holds a clone of each slide's repository, under its name. `atlas/index.csv` in DATA lists them.
"""

import argparse
import io
import math
import re
import subprocess
from pathlib import Path

import pandas as pd
from PIL import Image

from pathomics.core.settings import NETWORK_MPP

#: Model-labelled, in each slide's own pixels. A row without a radius is a field's centre, and the others are circles.
LABELS = Path(__file__).with_name("atlas_labels.csv")
_FIELD_PX = 768


class DeepZoom:
    """The finest level of a pyramid in a git repository."""

    def __init__(self, clone: Path, name: str) -> None:
        self._clone, self._stem = clone, f"HEAD:{name}"
        sizes = {key: int(value) for key, value in re.findall(r'(\w+)="(\d+)"', self._file(".dzi").decode())}
        self._tile, self._overlap = sizes["TileSize"], sizes["Overlap"]
        self._level = math.ceil(math.log2(max(sizes["Width"], sizes["Height"])))
        properties = self._file("_files/vips-properties.xml").decode()
        self.mpp = 1000 / float(re.findall(r"xres</name>\s*<value[^>]*>([^<]*)", properties)[0])

    def _file(self, ending: str) -> bytes:
        return subprocess.check_output(["git", "-C", self._clone, "cat-file", "blob", self._stem + ending])

    def square(self, left: int, top: int, side: int) -> Image.Image:
        image, step = Image.new("RGB", (side, side)), self._tile
        for row in range(top // step, (top + side) // step + 1):
            for column in range(left // step, (left + side) // step + 1):
                tile = Image.open(io.BytesIO(self._file(f"_files/{self._level}/{column}_{row}.jpeg")))
                image.paste(
                    tile, (max(column * step - self._overlap, 0) - left, max(row * step - self._overlap, 0) - top)
                )
        return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("data", "clones", "fields"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    sources = pd.read_csv(args.data / "atlas/index.csv").query("split == 'train'").groupby("slide").first()
    args.fields.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, fields in pd.read_csv(LABELS).query("radius == 0").groupby("slide"):
        repository = sources["repository"][name].partition("/")[2]
        slide = DeepZoom(args.clones / repository, name[len(repository) + 1 :] or "HE")
        side = round(_FIELD_PX * NETWORK_MPP / slide.mpp)
        for row in fields.itertuples():
            left, top, file = row.x - side // 2, row.y - side // 2, f"{name}_{row.x}_{row.y}.jpg"
            image = slide.square(left, top, side).resize((_FIELD_PX, _FIELD_PX), Image.Resampling.LANCZOS)
            image.save(args.fields / file, quality=85)
            rows.append({"file": file, "slide": name, "content": row.content, "left": left, "top": top, "side": side})
    pd.DataFrame(rows).to_csv(args.fields / "index.csv", index=False)


if __name__ == "__main__":
    main()
