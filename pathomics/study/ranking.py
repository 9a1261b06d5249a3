"""The table that ends a sweep. It shows no validation cohort, so that none can inform the choice of a model."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pathomics.cohort.patients import TRAINING
from pathomics.outputs.folder import output_folder
from pathomics.tables.writing import write_frame
from pathomics.targets.tasks import TARGETS

RANKING = "ranking.csv"
_MEASURES = list(dict.fromkeys(target.metric for target in TARGETS.values()))


def rank_runs(folders: Sequence[Path], out: Path) -> pd.DataFrame:
    rows = []
    for folder in dict.fromkeys(folders):
        metrics, repeats = (
            pd.read_csv(folder / name, dtype={"model": str, "cohort": str}) for name in ("metrics.csv", "repeats.csv")
        )
        model = metrics["model"].iloc[0]
        main = metrics[(metrics["cohort"] == TRAINING) & (metrics["model"] == model)].set_index("metric")
        measure = next(name for name in _MEASURES if name in main.index)
        rows.append(
            {
                "run": os.path.relpath(folder, out.resolve()),
                "patients": int(main["value"]["patients"]),
                measure: main["value"][measure],
                "low": main["low"][measure],
                "high": main["high"][measure],
                "mean_of_repeats": repeats["pooled"][repeats["model"] == model].mean(),
            }
        )
    table = pd.DataFrame(rows)
    table = table.sort_values([*table.columns.intersection(_MEASURES), "mean_of_repeats"], ascending=False)
    table.insert(0, "rank", range(1, len(table) + 1))
    with output_folder(out, "sweep") as results:
        write_frame(results.staging / RANKING, table)
        results.commit()
    return table
