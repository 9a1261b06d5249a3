"""Whether the score knows the outcome, or only the centre and the scanner."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from pathomics.analysis.scores import Scores
from pathomics.analysis.tables import Tables
from pathomics.cohort.clinical_data import ClinicalData
from pathomics.cohort.patients import TRAINING
from pathomics.learning.preparation import Preparation
from pathomics.stats.groups import compare_groups
from pathomics.stats.intervals import Estimate, among
from pathomics.targets.binary import Binary
from pathomics.targets.target import is_known

_SIGNIFICANCE = 0.05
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


class Confounding(NamedTuple):
    """A cohort whose outcome differs between sites, with the discrimination `within` them and `overall`."""

    cohort: str
    p: float
    within: Estimate
    overall: float


def _site_rows(
    scores: Scores, rows: NDArray, held_out: Mapping[str, NDArray], predicted: pd.DataFrame | None
) -> Iterator[tuple]:
    """`held_out` has the scores of each analysis. A last row without a site pools the pairs within any one."""
    sites, target, groups = scores.clinical.sites, scores.target, scores.clinical.groups
    names = np.unique(sites[rows]).tolist()

    def cases(rows: NDArray) -> float:
        return int(target[rows].cases.sum()) if target.count_metric else np.nan

    for site in names:
        here = rows & (sites == site)
        results = {name: target[here].discrimination(values[here], groups[here]) for name, values in held_out.items()}
        if predicted is not None:
            results["features_predict_site"] = Binary(here[rows]).discrimination(
                predicted[site].to_numpy()[rows], groups[rows]
            )
        yield from ((site, name, here.sum(), cases(here), *value) for name, value in results.items())
    for name, values in held_out.items() if len(names) > 1 else ():
        scored = rows & is_known(values)
        if within := target[scored].within_strata(values[scored], sites[scored], among(groups, scored)):
            yield "", name, rows.sum(), cases(rows), *within


def compare_sites(
    scores: Scores, tables: Tables, left_out: NDArray | None, predicted: pd.DataFrame | None
) -> list[Confounding]:
    """`left_out` scores each training patient without their site; `predicted` is from `site_from_features`."""
    clinical, values, records, confounded = scores.clinical, scores.of(scores.name), [], []
    for cohort, inside in clinical.by_cohort().items():
        if not (rows := inside & scores.known(scores.name) & (clinical.sites != "")).any():
            continue
        held_out, target, sites = {"within_site": values}, scores.target[rows], clinical.sites[rows]
        if cohort == TRAINING and left_out is not None:
            held_out["site_left_out"] = left_out
        records += [
            (cohort, *row) for row in _site_rows(scores, rows, held_out, predicted if cohort == TRAINING else None)
        ]
        within = target.within_strata(values[rows], sites, clinical.groups_in(rows))
        if within and (p := _association(target.cases, sites, clinical.groups[rows])) < _SIGNIFICANCE:
            confounded.append(Confounding(cohort, p, within, target.discrimination(values[rows]).value))
    if records:
        tables.add("sites", pd.DataFrame(records, columns=_COLUMNS))
    return confounded


def compare_pixel_sizes(clinical: ClinicalData, sizes: Mapping[str, float], tables: Tables) -> dict[str, float]:
    """The p of each cohort in which they go with the outcome. Resampling cannot hide the scanner."""
    binned, cases = np.array([f"{sizes[name]:.2f}" for name in clinical.cohort.names]), clinical.target.cases
    table = pd.DataFrame(
        {"cohort": clinical.cohorts, "outcome": np.array(clinical.target.outcome_names)[cases], "mpp": binned}
    )
    tables.add("pixel_sizes", table.value_counts(sort=False).rename("patients").reset_index())
    tests = {
        name: _association(cases[rows], binned[rows], clinical.groups[rows])
        for name, rows in clinical.by_cohort().items()
    }
    return {cohort: p for cohort, p in tests.items() if p < _SIGNIFICANCE}
