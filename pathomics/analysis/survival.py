"""Survival by prediction, for each endpoint: in each cohort, in the validation cohorts together, and in everyone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.analysis.scores import Scores
from pathomics.analysis.tables import Tables
from pathomics.cohort.clinical import Endpoint
from pathomics.cohort.clinical_data import ClinicalData, rows_by_class
from pathomics.core.threads import in_processes
from pathomics.stats import hazards
from pathomics.stats.cox import robust_log_rank
from pathomics.stats.hazards import Hazards
from pathomics.stats.survival import kaplan_meier, log_rank, median_survival


class Arm(NamedTuple):
    """Some patients' times and events, and their Kaplan-Meier curve if there are any."""

    times: NDArray
    events: NDArray
    curve: pd.DataFrame | None


@dataclass(frozen=True)
class Split:
    """An endpoint by a model's classes, or by the observed label. By cohort: the arms, and the log-rank test's p."""

    endpoint: str
    model: str
    arms: dict[str, dict[str, Arm]]
    p: dict[str, float]


def _split(clinical: ClinicalData, endpoint: Endpoint, model: str, groups: dict[str, NDArray], tables: Tables) -> Split:
    times, events, member_of = endpoint.times, endpoint.events, np.argmax(list(groups.values()), axis=0)
    split = Split(endpoint.name, model, {}, {})
    for cohort, inside in clinical.by_cohort(pooled=True).items():
        if not (rows := inside & ~np.isnan(times) & np.any(list(groups.values()), axis=0)).any():
            continue
        keys, shared = {"cohort": cohort, "endpoint": endpoint.name, "model": model}, clinical.groups_in(rows)
        if len(groups) > 1:
            compared = times[rows], events[rows], member_of[rows], clinical.cohorts[rows]
            statistic, *_, split.p[cohort] = (
                log_rank(*compared) if shared is None else robust_log_rank(*compared, shared)
            )
            test = [("log-rank", model, statistic, len(np.unique(member_of[rows])) - 1 or 1, split.p[cohort])]
            tables.add("survival_tests", pd.DataFrame(test, columns=hazards.TEST_COLUMNS[1:]), **keys)
        for group, members in groups.items():
            arm, curve = rows & members, None
            if arm.any():
                curve = kaplan_meier(times[arm], events[arm], clinical.groups_in(arm))
                median = [(int(arm.sum()), int(events[arm].sum()), *median_survival(curve))]
                tables.add("kaplan_meier", curve, **keys, group=group)
                tables.add(
                    "survival_medians",
                    pd.DataFrame(median, columns=["patients", "events", "median", "low", "high"]),
                    **keys,
                    group=group,
                )
            split.arms.setdefault(cohort, {})[group] = Arm(times[arm], events[arm], curve)
    return split


def _arms(
    scores: Scores, predictors: pd.DataFrame, classified: list[str], classes: tuple[str, ...]
) -> Iterator[tuple[str, dict[str, NDArray]]]:
    for model, values in predictors.items():
        if model in classified:
            yield model, rows_by_class(values.to_numpy(), classes)
        elif values.nunique() == 2:
            yield (
                model,
                {
                    f"{model} = {value:g}": (values == value).to_numpy()
                    for value in sorted(values.dropna().unique())[::-1]
                },
            )
        elif model == scores.name:
            yield model, {"everyone": np.ones(len(values), bool)}
    if observed := scores.clinical.by_class():
        yield f"observed {scores.clinical.label}", observed


def analyse_survival(
    scores: Scores, predictors: list[str], classes: tuple[str, ...], tables: Tables, workers: int
) -> list[Split]:
    """A predictor enters as its predicted class, called by `classes`, or without one as its score.

    More than two classes have no one hazard ratio, and get only curves and their test.
    """
    clinical, covariates = scores.clinical, list(scores.clinical.covariates)
    found = {name: scores.target.predicted_classes(scores.models[name]) for name in predictors}
    classified = [name for name, values in found.items() if values is not None]
    frame = clinical.covariates.assign(
        **{name: scores.of(name) if values is None else values.astype(float) for name, values in found.items()}
    )
    if not classes:  # a unit of a predicted number may be all of its range, or a thousandth
        frame[predictors] /= frame[predictors].std()
    parts = {
        (cohort, endpoint.name): Hazards(
            endpoint.times[rows], endpoint.events[rows], clinical.cohorts[rows], clinical.groups[rows], frame[rows]
        )
        for endpoint in clinical.endpoints
        for cohort, rows in clinical.by_cohort(pooled=True).items()
        if len(classes) <= 2
    }
    fitted = in_processes(Hazards.fitted, [(part, predictors, covariates) for part in parts.values()], workers)
    for (cohort, name), part in zip(parts, fitted, strict=True):
        cox, keys = pd.DataFrame(part.cox, columns=hazards.COX_COLUMNS), {"cohort": cohort, "endpoint": name}
        cox.loc[cox["term"].isin(classified), "reference"] = classes[0] if classified else ""
        tables.add("cox", cox, **keys)
        tables.add("survival_tests", pd.DataFrame(part.tests, columns=hazards.TEST_COLUMNS), **keys)
        if covariates:
            tables.add("subgroups", pd.DataFrame(part.subgroups, columns=hazards.SUBGROUP_COLUMNS), **keys)
    arms = list(_arms(scores, frame[predictors], classified, classes))
    return [_split(clinical, endpoint, *pair, tables) for endpoint in clinical.endpoints for pair in arms]
