"""Whether the score knows the outcome, or only the centre and the scanner."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from pathomics.analysis.performance import Scores
from pathomics.cohort.patients import TRAINING
from pathomics.cohort.subjects import Subjects
from pathomics.learning.preparation import Preparation
from pathomics.report.document import Report
from pathomics.report.words import UNDEFINED, interval, p_phrase
from pathomics.stats.discrimination import classes_of, discrimination
from pathomics.stats.groups import compare_groups
from pathomics.stats.roc import Estimate, auc, stratified_auc

_SECTION = "Sites and scanners"
_COLUMNS = ["cohort", "site", "analysis", "patients", "value", "low", "high"]


def _association(classes: NDArray, groups: NDArray) -> float:
    return compare_groups(pd.Series(classes).astype("category"), pd.Series(groups))[1]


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
            model.fit(values[fitted], sites[fitted])
            probabilities[np.ix_(held, names.get_indexer(model.classes_))] = model.predict_proba(values[held])
    return pd.DataFrame(probabilities, columns=names)


def add_sites(
    report: Report, scores: Scores, left_out: NDArray | None = None, predicted: pd.DataFrame | None = None
) -> None:
    """`left_out` scores each training patient without their site; `predicted` is from `site_from_features`."""
    subjects, measure = scores.subjects, scores.measure
    sites, outcome, values = subjects.sites, subjects.outcome, scores.main["score"].to_numpy()
    rows, cells = [], []
    for cohort, inside in subjects.by_cohort().items():
        inside = inside & scores.known(scores.name) & (sites != "")
        names = np.unique(sites[inside]).tolist()
        for site in names:
            own = inside & (sites == site)
            results = {f"{measure} within the site": discrimination(outcome[own], values[own])}
            if cohort == TRAINING and left_out is not None and predicted is not None:
                results[f"{measure}, site left out of training"] = discrimination(outcome[own], left_out[own])
                results["AUC of the features for the site"] = discrimination(
                    (sites == site)[inside], predicted[site].to_numpy()[inside]
                )
            keys = ("within_site", "site_left_out", "features_predict_site")
            rows += [
                (cohort, site, key, int(own.sum()), *value) for key, value in zip(keys, results.values(), strict=False)
            ]
            share = {
                "Events"
                if subjects.target
                else f"{subjects.classes[1].capitalize()}s": f"{classes_of(outcome[own]).mean():.0%}"
            }
            cells.append(
                {"Cohort": cohort, "Site": site, "Patients": f"{own.sum():,}"}
                | share
                | {title: interval(value, 2) for title, value in results.items()}
            )
        if len(names) > 1 and not subjects.target:
            within = stratified_auc(outcome[inside], values[inside], sites[inside])
            rows.append((cohort, "", "within_sites_pooled", int(inside.sum()), *within))
            cells.append(
                {
                    "Cohort": cohort,
                    "Site": "pairs within any one site",
                    "Patients": f"{inside.sum():,}",
                    f"{measure} within the site": interval(within, 2),
                }
            )
            _judge(
                report, subjects, cohort, outcome[inside], sites[inside], auc(outcome[inside], values[inside]), within
            )
    if rows:
        report.data("sites", pd.DataFrame(rows, columns=_COLUMNS))
        report.section(_SECTION)
        caption = (
            f"Performance by site, with 95% intervals. {UNDEFINED} marks what too few patients of one kind leave "
            "undefined."
        )
        if unknown := int((sites == "").sum()):
            caption += f" Patients without a site ({unknown}) are left out."
        report.table(pd.DataFrame(cells), caption, "sites")


def _judge(
    report: Report,
    subjects: Subjects,
    cohort: str,
    labels: NDArray,
    sites: NDArray,
    overall: Estimate,
    within: Estimate,
) -> None:
    p = _association(labels, sites)
    if not p < 0.05:
        return
    start = f"In {cohort}, {subjects.label} differs between sites ({p_phrase(p)})"
    if np.isnan(within.value):
        report.caution(
            f"{start} and no site has both classes: the result is confounded, and may be only site.", grave=True
        )
    elif not within.low > 0.5:
        report.caution(
            f"{start}, and within sites the AUC is {interval(within, 2)}, against {overall.value:.2f} overall: "
            "the result is confounded, and may be only site.",
            grave=True,
        )
    else:
        report.caution(f"{start}. Within sites the AUC is {interval(within, 2)}, against {overall.value:.2f} overall.")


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
        if (p := _association(classes[inside], binned[inside])) < 0.05:
            report.caution(
                f"In {cohort}, the outcome goes with the slides' pixel size ({p_phrase(p)}), so the model may be "
                "reading the scanner.",
                grave=True,
            )
    seen = binned[subjects.cohorts == TRAINING].astype(float)
    if unseen := sorted(size for size in set(binned) if np.abs(np.log(float(size) / seen)).min() > 0.2):
        report.caution(f"Some validation slides were scanned at {', '.join(unseen)} µm/px, unlike any training slide.")
