"""Whether the score knows the outcome, or only the centre and the scanner."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pathomics.analysis.evaluation import Evaluation
from pathomics.cohort.patients import TRAINING
from pathomics.report.document import Report
from pathomics.report.formatting import UNDEFINED, interval, p_phrase

_SECTION = "Sites and scanners"


def add_sites(report: Report, evaluation: Evaluation) -> None:
    scores = evaluation.scores
    for cohort, p, within, overall in evaluation.confounding:
        text = f"In {scores.title(cohort)}, {scores.clinical.label} differs between sites ({p_phrase(p)}), and "
        if np.isnan(within.value):
            text += "no site has both classes."
        else:
            text += f"within sites the {scores.target.measure} is {interval(within, 2)}, against {overall:.2f} overall."
        if within.low > scores.target.chance:
            report.caution(text)
        else:
            report.caution(f"{text} The result is confounded, and may be only site.", grave=True)
    if (table := evaluation.tables.get("sites")) is None:
        return
    titles = {
        "within_site": f"{scores.target.measure_heading} within the site",
        "site_left_out": f"{scores.target.measure_heading}, site left out of training",
        "features_predict_site": "AUC of the features for the site",
    }
    cells = [
        {
            "Cohort": cohort,
            "Site": site or "pairs within any one site",
            "Patients": f"{patients:,}",
        }
        | ({scores.target.cases_heading: f"{cases / patients:.0%}"} if scores.target.count_metric else {})
        | {titles[row.analysis]: interval((row.value, row.low, row.high), 2) for row in rows.itertuples()}
        for (cohort, site, patients, cases), rows in table.groupby(
            ["cohort", "site", "patients", "cases"], sort=False, dropna=False
        )
    ]
    caption = f"Performance by site, with 95% intervals. {UNDEFINED} marks what too few patients leave undefined."
    if unknown := int((scores.clinical.sites == "").sum()):
        caption += f" Patients without a site ({unknown}) are left out."
    report.section(_SECTION)
    report.table(pd.DataFrame(cells), caption, "sites")


def add_pixel_sizes(report: Report, table: pd.DataFrame, confounded: Mapping[str, float]) -> None:
    report.section(_SECTION)
    if table["mpp"].nunique() == 1:
        report.text(f"All slides were scanned at {table['mpp'][0]} µm/px.")
        return
    counts = pd.crosstab([table["cohort"], table["outcome"]], table["mpp"] + " µm/px", table["patients"], aggfunc="sum")
    cells = counts.fillna(0).astype(int).astype(str).rename_axis(["Cohort", "Outcome"]).reset_index()
    report.table(cells, "Patients by the native pixel size of their coarsest slide.", "pixel_sizes")
    for cohort, p in confounded.items():
        report.caution(
            f"In {cohort}, the outcome goes with the slides' pixel size ({p_phrase(p)}), so the model may be "
            "reading the scanner.",
            grave=True,
        )
    seen = table["mpp"][table["cohort"] == TRAINING].astype(float)
    if unseen := sorted(size for size in set(table["mpp"]) if np.abs(np.log(float(size) / seen)).min() > 0.2):
        report.caution(f"Some validation slides were scanned at {', '.join(unseen)} µm/px, unlike any training slide.")
