"""Whether the score knows the outcome, or only the centre and the scanner."""

import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from pathomics.analysis.scores import Scores
from pathomics.cohort.patients import TRAINING
from pathomics.cohort.subjects import Subjects
from pathomics.learning.preparation import Preparation
from pathomics.report.document import Report
from pathomics.report.words import UNDEFINED, interval, p_phrase
from pathomics.stats.discrimination import classes_of, discrimination
from pathomics.stats.groups import compare_groups
from pathomics.stats.intervals import among
from pathomics.stats.roc import auc, stratified_auc

_SECTION = "Sites and scanners"
_COLUMNS = ["cohort", "site", "analysis", "patients", "cases", "value", "low", "high"]


def _association(classes: NDArray, arms: NDArray, groups: NDArray) -> float:
    return compare_groups(pd.Series(classes).astype("category"), pd.Series(arms), groups)[1]


def site_from_features(
    features: pd.DataFrame, sites: NDArray, folds: NDArray, selected: Sequence[Sequence[str]]
) -> pd.DataFrame:
    """Each training patient's probability of each site, from the features that their own fold selected."""
    known = (sites != "") & (folds >= 0)
    names = pd.Index(np.unique(sites[known]))
    probabilities = np.full((len(sites), len(names)), np.nan)
    for fold, columns in zip(np.unique(folds[folds >= 0]), selected, strict=True):
        fitted, held = known & (folds != fold), known & (folds == fold)
        values = features[list(columns)].to_numpy()
        if held.any() and len(np.unique(sites[fitted])) > 1:
            # Balanced, since otherwise a site's share of each fold would shift its probabilities.
            model = make_pipeline(Preparation(None), LogisticRegression(class_weight="balanced", max_iter=2000))
            with warnings.catch_warnings(action="ignore"):  # that many small sites look like a regression
                model.fit(values[fitted], sites[fitted])
            probabilities[np.ix_(held, names.get_indexer(model.classes_))] = model.predict_proba(values[held])
    return pd.DataFrame(probabilities, columns=names)


def _site_rows(
    scores: Scores, cohort: str, rows: NDArray, held_out: Mapping[str, NDArray], predicted: pd.DataFrame | None
) -> Iterator[tuple]:
    """`held_out` has the scores of each analysis. A last row without a site pools the pairs within any one."""
    sites, outcome = scores.subjects.sites, scores.subjects.outcome
    names, groups = np.unique(sites[rows]).tolist(), scores.subjects.groups
    for site in names:
        own = rows & (sites == site)
        results = {
            analysis: discrimination(outcome[own], values[own], groups[own]) for analysis, values in held_out.items()
        }
        if predicted is not None:
            results["features_predict_site"] = discrimination(own[rows], predicted[site].to_numpy()[rows], groups[rows])
        yield from (
            (cohort, site, analysis, own.sum(), classes_of(outcome[own]).sum(), *value)
            for analysis, value in results.items()
        )
    for analysis, values in held_out.items() if len(names) > 1 and outcome.ndim == 1 else ():
        own = rows & ~np.isnan(values)
        yield (
            cohort,
            "",
            analysis,
            rows.sum(),
            classes_of(outcome[rows]).sum(),
            *stratified_auc(outcome[own], values[own], sites[own], among(groups, own)),
        )


def add_sites(
    report: Report, scores: Scores, left_out: NDArray | None = None, predicted: pd.DataFrame | None = None
) -> None:
    """`left_out` scores each training patient without their site; `predicted` is from `site_from_features`."""
    sites, records = scores.subjects.sites, list[tuple]()
    for cohort, inside in scores.subjects.by_cohort().items():
        rows = inside & scores.known(scores.name) & (sites != "")
        held_out = {"within_site": scores.main["score"].to_numpy()}
        if cohort == TRAINING and left_out is not None:
            held_out["site_left_out"] = left_out
        records += _site_rows(scores, cohort, rows, held_out, predicted if cohort == TRAINING else None)
        if not scores.subjects.target and rows.any():
            _judge(report, scores, cohort, rows)
    if not records:
        return
    report.data("sites", table := pd.DataFrame(records, columns=_COLUMNS))
    titles = {
        "within_site": f"{scores.measure} within the site",
        "site_left_out": f"{scores.measure}, site left out of training",
        "features_predict_site": "AUC of the features for the site",
    }
    cells = [
        {
            "Cohort": cohort,
            "Site": site or "pairs within any one site",
            "Patients": f"{patients:,}",
            scores.cases: f"{cases / patients:.0%}",
        }
        | {titles[row.analysis]: interval((row.value, row.low, row.high), 2) for row in own.itertuples()}
        for (cohort, site, patients, cases), own in table.groupby(["cohort", "site", "patients", "cases"], sort=False)
    ]
    caption = f"Performance by site, with 95% intervals. {UNDEFINED} marks what too few patients leave undefined."
    if unknown := int((sites == "").sum()):
        caption += f" Patients without a site ({unknown}) are left out."
    report.section(_SECTION)
    report.table(pd.DataFrame(cells), caption, "sites")


def _judge(report: Report, scores: Scores, cohort: str, rows: NDArray) -> None:
    labels, sites, values = scores.subjects.labels[rows], scores.subjects.sites[rows], scores.main["score"][rows]
    if not (p := _association(labels, sites, scores.subjects.groups[rows])) < 0.05:
        return
    within = stratified_auc(labels, values, sites, scores.subjects.groups_in(rows))
    text = f"In {scores.title(cohort)}, {scores.subjects.label} differs between sites ({p_phrase(p)}), and "
    if np.isnan(within.value):
        text += "no site has both classes."
    else:
        text += f"within sites the AUC is {interval(within, 2)}, against {auc(labels, values).value:.2f} overall."
    confounded = not within.low > 0.5
    report.caution(text + " The result is confounded, and may be only site." * confounded, grave=confounded)


def add_pixel_sizes(report: Report, subjects: Subjects, sizes: Mapping[str, float]) -> None:
    """Resampling cannot restore texture, so a scanner's resolution can stand in for the outcome."""
    binned = np.array([f"{sizes[name]:.2f}" for name in subjects.cohort.names])
    classes, titles = classes_of(subjects.outcome), ("censored", "event") if subjects.target else subjects.classes
    table = pd.DataFrame({"cohort": subjects.cohorts, "outcome": np.array(titles)[classes], "mpp": binned})
    report.data("pixel_sizes", table.value_counts(sort=False).rename("patients").reset_index())
    report.section(_SECTION)
    if len(set(binned)) == 1:
        report.text(f"All slides were scanned at {binned[0]} µm/px.")
        return
    counts = pd.crosstab([table["cohort"], table["outcome"]], table["mpp"] + " µm/px").astype(str)
    report.table(
        counts.rename_axis(["Cohort", "Outcome"]).reset_index(),
        "Patients by the native pixel size of their coarsest slide.",
        "pixel_sizes",
    )
    for cohort, inside in subjects.by_cohort().items():
        if (p := _association(classes[inside], binned[inside], subjects.groups[inside])) < 0.05:
            report.caution(
                f"In {cohort}, the outcome goes with the slides' pixel size ({p_phrase(p)}), so the model may be "
                "reading the scanner.",
                grave=True,
            )
    seen = binned[subjects.cohorts == TRAINING].astype(float)
    if unseen := sorted(size for size in set(binned) if np.abs(np.log(float(size) / seen)).min() > 0.2):
        report.caution(f"Some validation slides were scanned at {', '.join(unseen)} µm/px, unlike any training slide.")
