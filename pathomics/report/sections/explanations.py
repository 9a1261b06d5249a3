"""What drives the score, in the cohort and in single patients."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from pathomics.analysis.evaluation import Evaluation
from pathomics.analysis.explanations import LEADING
from pathomics.analysis.scores import Scores
from pathomics.analysis.tables import Tables
from pathomics.cohort.patients import TRAINING
from pathomics.explain.shapley import Explanation, Explanations
from pathomics.learning.model import Model
from pathomics.report.document import Report
from pathomics.report.figures import shap as shap_figures
from pathomics.report.figures.style import bars, matrix
from pathomics.report.figures.survival import forest_plot

_SECTION, _SHOWN = "Explanations", 20


def _examples(scores: Scores, explanation: Explanations, threshold: float) -> list[str]:
    """A high score, a low one and one at the threshold, or a high one of each class; of unseen patients, if any."""
    unseen, names = scores.clinical.cohorts != TRAINING, []
    for part in explanation.parts:
        totals = part.base_value + part.values.sum(axis=1)
        totals = (totals[unseen] if unseen.any() else totals).sort_values(kind="stable")
        if part.name:
            names += list(totals.index[explanation.deciding[totals.index] == part.place][-1:])
        else:
            middle, tenth = totals.median() if np.isnan(threshold) else threshold, len(totals) // 10
            names += [totals.index[-1 - tenth], totals.index[tenth], (totals - middle).abs().idxmin()]
    return list(dict.fromkeys(names))


def _add_figures(report: Report, part: Explanation, threshold: float) -> None:
    suffix, of = (f"_{part.name}", f" for {part.name}") if part.name else ("", "")
    caption = f"SHAP values{of} of the leading features, a dot a patient."
    report.figure(f"shap_beeswarm{suffix}", partial(shap_figures.beeswarm, part), caption)
    if part.name:
        return
    report.figure("shap_heatmap", partial(shap_figures.heatmap, part), "SHAP values of every patient.")
    caption = (
        f"Decision plot: how the features add up to the score, for at most {shap_figures.MOST_PATHS} patients spread "
        "evenly over the scores."
    )
    report.figure("shap_decision", partial(shap_figures.decision_plot, part, threshold), caption)


def add_explanations(
    report: Report, evaluation: Evaluation, explanation: Explanations, model: Model, patients: Sequence[str]
) -> None:
    report.section(_SECTION)
    scores, importance, table = evaluation.scores, explanation.importance, evaluation.tables["importance"]
    report.text(
        "SHAP values share each patient's score among the features of the final model. They describe the model, and "
        "are no evidence that a feature causes the outcome."
    )
    if len(described := table[:LEADING].query("meaning != ''")):
        cells = pd.DataFrame({"Feature": described["feature"], "What it measures": described["meaning"]})
        report.table(cells, "The leading slide features, in words.", "importance")
    report.figure(
        "shap_bar",
        partial(bars, importance[:LEADING], "mean absolute SHAP value"),
        "The leading features by their mean effect on the score.",
    )
    for part in explanation.parts:
        _add_figures(report, part, threshold := model.estimator.threshold_)
    if "correlations" in evaluation.tables:
        leading, pairs = importance.index[:LEADING], evaluation.tables["correlations"]
        correlations = (
            pairs.pivot(index="feature", columns="other", values="pearson")
            .loc[leading, leading]
            .mask(np.eye(len(leading), dtype=bool), 1)
        )
        caption = "Pearson correlations among the leading features. Correlated features share their credit."
        report.figure("correlations", partial(matrix, correlations, "Pearson correlation", limit=1), caption)
    clinical, target = scores.clinical, scores.target
    for patient in patients or _examples(scores, explanation, threshold):
        row, alone = clinical.cohort.names.index(patient), explanation.of(patient)
        totals = [part.base_value + part.values.loc[patient].sum() for part in explanation.parts]
        predicted = model.estimator.calibration_.predictions([totals] if totals[1:] else totals, pd.Index([patient]))
        title = f"{patient} ({clinical.cohorts[row]}): predicted {target.verdict(predicted.iloc[0])[0]}"
        if target.has_label and not np.isnan(clinical.labels[row]):
            title += f", observed {target.label_in_words(clinical.labels[row])}"
        caption = f"From the base value to the {alone.score_name} for patient {patient}."
        caption += (
            " The final model was fitted on this patient, so the score is not the out-of-fold one."
            if clinical.cohorts[row] == TRAINING
            else ""
        )
        report.figure(
            f"waterfall_{patient}", partial(shap_figures.waterfall, alone, patient, threshold, title), caption
        )


def add_effects(report: Report, tables: Tables) -> None:
    """What can be read as numbers: a linear model's coefficients, minimal depths, and single genes' odds ratios."""
    report.section(_SECTION)
    if "coefficients" in tables:
        values = tables["coefficients"].set_index("feature")["coefficient"]
        count = np.count_nonzero(values)
        caption = (
            f"The largest coefficients of the final model, of which {count} are not zero. The penalty shrinks them."
        )
        report.figure(
            "coefficients",
            partial(bars, values[: np.clip(count, 1, _SHOWN)], "change in the score for one SD"),
            caption,
        )
    if "minimal_depth" in tables:
        depths = tables["minimal_depth"].set_index("feature")["minimal_depth"]
        caption = "How near the root the final forest first splits on each selected feature. Smaller is more important."
        report.figure("minimal_depth", partial(bars, depths[:_SHOWN], "mean minimal depth", "%.2f"), caption)
    if "odds_ratios" in tables:
        shown = tables["odds_ratios"][:_SHOWN].drop(columns="p")
        rows = shown.rename(columns={"gene": "name", "odds_ratio": "ratio", "q": "p"}).assign(note="not estimable")
        caption = (
            "Odds ratios for one unit of log2 expression in the training cohort, each gene by itself: the "
            f"{len(shown)} "
            f"of {len(tables['odds_ratios'])} with the smallest p. q is adjusted for all of them."
        )
        report.figure("odds_ratios", partial(forest_plot, rows, "odds ratio", "q"), caption)
