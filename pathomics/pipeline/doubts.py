"""Why a model's score for a patient should not be trusted."""

from collections.abc import Mapping

import pandas as pd

from pathomics.cohort.patients import Cohort
from pathomics.cohort.slide_features import Quality
from pathomics.core.errors import listing
from pathomics.explain.shapley import missing_importance
from pathomics.learning.model import Model
from pathomics.pipeline.table_inputs import unknown_batches

_MOST_MISSING_IMPORTANCE = 0.15


def reasons_to_doubt(
    model: Model, cohort: Cohort, features: pd.DataFrame, selected: pd.DataFrame, quality: Mapping[str, Quality]
) -> dict[str, list[str]]:
    """For each row of `features`. `selected` has the values that the model uses."""
    reasons, batches = model.familiar.reasons(selected, features, quality), unknown_batches(cohort, model.tables)
    for name, share in missing_importance(model, selected).items():
        if share > _MOST_MISSING_IMPORTANCE:
            lacking = listing(selected.columns[selected.loc[name].isna()], 3)
            reasons[name].insert(0, f"{lacking} is missing, which carries {share:.0%} of the model's weight")
    return {name: batches.get(name, []) + own for name, own in reasons.items()}
