"""What drives the score, in the cohort and in single patients."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from pathomics.analysis.scores import Scores
from pathomics.cohort.patients import TRAINING
from pathomics.explain.shapley import Explanation
from pathomics.learning.model import Model
from pathomics.report import shap_figures
from pathomics.report.document import Report
from pathomics.report.figures import bars, matrix
from pathomics.report.shap_figures import LEADING

SECTION = "Explanations"


def _examples(scores: Scores, totals: pd.Series, threshold: float) -> list[str]:
    """A high score, a low one and one at the threshold, from patients whom the model has not seen if there are any."""
    unseen = scores.subjects.cohorts != TRAINING
    totals = (totals[unseen] if unseen.any() else totals).sort_values(kind="stable")
    tenth = len(totals) // 10
    return list(dict.fromkeys([totals.index[-1 - tenth], totals.index[tenth], (totals - threshold).abs().idxmin()]))


def add_explanations(
    report: Report, scores: Scores, explanation: Explanation, model: Model, patients: Sequence[str]
) -> None:
    report.section(SECTION)
    importance, threshold = explanation.importance, model.estimator.threshold_
    table = pd.DataFrame({"feature": importance.index, "mean_absolute_shap": importance.to_numpy()})
    report.data("importance", table := table.assign(meaning=table["feature"].map(model.describe)))
    report.text(
        "SHAP values share each patient's score among the features of the final model. They describe the model, and "
        "are no evidence that a feature causes the outcome."
    )
    if len(described := table[:LEADING].query("meaning != ''")):
        cells = pd.DataFrame({"Feature": described["feature"], "What it measures": described["meaning"]})
        report.table(cells, "The leading slide features, in words.", "importance")
    report.figure(
        "shap_beeswarm",
        partial(shap_figures.beeswarm, explanation),
        "SHAP values of the leading features, a dot a patient.",
    )
    report.figure(
        "shap_bar",
        partial(bars, importance[:LEADING], "mean absolute SHAP value"),
        "The leading features by their mean effect on the score.",
    )
    report.figure("shap_heatmap", partial(shap_figures.heatmap, explanation), "SHAP values of every patient.")
    caption = (
        f"Decision plot: how the features add up to the score, for at most {shap_figures.MOST_PATHS} patients spread "
        "evenly over the scores."
    )
    report.figure("shap_decision", partial(shap_figures.decision_plot, explanation, threshold), caption)
    if len(importance) > 1:
        correlations = explanation.features[importance.index[:LEADING]].corr()
        pairs = [
            (one, other, correlations.loc[one, other]) for one in correlations for other in correlations if one != other
        ]
        report.data("correlations", pd.DataFrame(pairs, columns=["feature", "other", "pearson"]))
        caption = "Pearson correlations among the leading features. Correlated features share their credit."
        report.figure("correlations", partial(matrix, correlations, "Pearson correlation", limit=1), caption)
    totals, subjects = explanation.base_value + explanation.values.sum(axis=1), scores.subjects
    for patient in patients or _examples(scores, totals, threshold):
        row = subjects.cohort.names.index(patient)
        title = f"{patient} ({subjects.cohorts[row]}): predicted {subjects.classes[int(totals[patient] >= threshold)]}"
        if not subjects.target and not np.isnan(subjects.labels[row]):
            title += f", observed {subjects.classes[int(subjects.labels[row])]}"
        caption = f"From the base value to the score of patient {patient}."
        caption += " The final model was fitted on this patient, so the score is not the out-of-fold one." * bool(
            subjects.cohorts[row] == TRAINING
        )
        own = Explanation(
            explanation.values.loc[[patient]], explanation.base_value, explanation.features.loc[[patient]]
        )
        report.figure(f"waterfall_{patient}", partial(shap_figures.waterfall, own, patient, threshold, title), caption)
