"""Measures FOLDER/region.npz (`rgb`, and `labels` without gaps) with CellProfiler's own modules.

Runs in `.venv-cellprofiler`, under Python 3.9, and writes FOLDER/cellprofiler.npz.
"""

import sys
from pathlib import Path

import numpy as np
from cellprofiler_core import preferences


def main(folder: Path) -> None:
    preferences.set_headless()  # before any module is imported, or it looks for a display
    from cellprofiler.modules import colortogray, measureobjectintensity, measureobjectsizeshape, measuretexture
    from cellprofiler_core import image, measurement, pipeline, workspace
    from cellprofiler_core.object import Objects, ObjectSet

    region = np.load(folder / "region.npz")
    results, nuclei, objects = measurement.Measurements(mode="memory"), Objects(), ObjectSet()
    results.add("Colour", image.Image(region["rgb"]))
    nuclei.segmented = region["labels"]
    objects.add_objects(nuclei, "Nuclei")
    on_nuclei = {"images_list": "Gray", "objects_list": "Nuclei"}
    steps = (
        (colortogray.ColorToGray(), {"image_name": "Colour", "grayscale_name": "Gray"}),
        (measureobjectintensity.MeasureObjectIntensity(), on_nuclei),
        (measureobjectsizeshape.MeasureObjectSizeShape(), {"objects_list": "Nuclei"}),
        (measuretexture.MeasureTexture(), on_nuclei | {"images_or_objects": "Objects"}),
    )
    for module, changes in steps:  # all else stays at CellProfiler's defaults
        for setting, value in changes.items():
            getattr(module, setting).value = value
        module.show_window = False
        module.run(workspace.Workspace(pipeline.Pipeline(), module, results, objects, results, None))
    columns = {name: results.get_current_measurement("Nuclei", name) for name in results.get_feature_names("Nuclei")}
    np.savez(folder / "cellprofiler.npz", **columns)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
