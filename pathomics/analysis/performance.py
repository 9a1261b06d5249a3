"""Every model's metrics in every cohort, the tests between them, and their curves."""

import itertools

import pandas as pd

from pathomics.analysis.scores import Scores
from pathomics.analysis.tables import Tables
from pathomics.stats.intervals import Estimate

#: By cohort and model.
Metrics = dict[str, dict[str, dict[str, Estimate]]]
_COMPARISON = [
    "cohort",
    "model",
    "other",
    "patients",
    "difference",
    "low",
    "high",
    "p",
    "delong_low",
    "delong_high",
    "delong_p",
]


def _comparisons(scores: Scores) -> pd.DataFrame:
    rows = []
    for cohort, inside in scores.clinical.by_cohort().items():
        for other in list(scores.models)[1:]:
            shared = inside & scores.known(scores.name, other)
            one, two = (scores.of(name)[shared] for name in (scores.name, other))
            test = scores.target[shared].compare(
                one, two, scores.clinical.groups_in(shared), out_of_fold=scores.is_out_of_fold(cohort)
            )
            rows.append({"cohort": cohort, "model": scores.name, "other": other, "patients": int(shared.sum())} | test)
    return pd.DataFrame(rows, columns=_COMPARISON)


def measure_performance(scores: Scores, tables: Tables) -> Metrics:
    """Curves are those of the first model that has probabilities."""
    clinical, metrics = scores.clinical, Metrics()
    for cohort, inside in clinical.by_cohort().items():
        for model, predictions in scores.models.items():
            rows = inside & scores.known(model)
            found = scores.target[rows].metrics(
                predictions[rows], clinical.groups_in(rows), out_of_fold=scores.is_fitted(cohort, model)
            )
            metrics.setdefault(cohort, {})[model] = found
            tables.add_metrics(cohort, model, found)
    if len(scores.models) > 1:
        tables.add("comparisons", _comparisons(scores))
    calibrated = [
        name for name, predictions in scores.models.items() if predictions.columns.str.startswith("probability").any()
    ]
    for model, (cohort, inside) in itertools.product(calibrated[:1], clinical.by_cohort().items()):
        if (rows := inside & scores.known(scores.name, model)).any():
            target, predictions = scores.target[rows], scores.models[model][rows]
            groups, out_of_fold = clinical.groups_in(rows), scores.is_fitted(cohort, model)
            tables.add_metrics(cohort, model, target.main_metrics(predictions, groups, out_of_fold=out_of_fold))
            for name, curve in target.curves(model, predictions, groups).items():
                tables.add(name, curve, cohort=cohort)
    return metrics
