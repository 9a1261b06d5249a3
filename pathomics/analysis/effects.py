"""Effects that can be read as numbers: a linear model's coefficients, single genes' odds ratios, minimal depths."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.analysis.explanations import SECTION
from pathomics.learning.learner import Learner
from pathomics.omics.association import adjusted
from pathomics.report.document import Report
from pathomics.report.figures import bars
from pathomics.report.survival_figures import forest_plot
from pathomics.stats.odds import odds_ratio

_SHOWN = 20


def add_model_effects(report: Report, learner: Learner) -> None:
    """For a learner of one member, if that is linear or a survival forest."""
    member, *others = learner.fitted_members.values()
    member, names = getattr(member, "classifier_", member), learner.selected_features_
    report.section(SECTION)
    if not others and hasattr(member, "coef_"):
        values = pd.Series(member.coef_.ravel(), names).sort_values(key=np.abs, ascending=False, kind="stable")
        report.data("coefficients", pd.DataFrame({"feature": values.index, "coefficient": values.to_numpy()}))
        caption = (
            f"The largest coefficients of the final model, of which {np.count_nonzero(values)} are not zero. The "
            "penalty shrinks them."
        )
        report.figure(
            "coefficients",
            partial(bars, values[: np.clip(np.count_nonzero(values), 1, _SHOWN)], "change in the score for one SD"),
            caption,
        )
    elif hasattr(member, "minimal_depth_"):
        depths = pd.Series(member.minimal_depth_, names).sort_values(kind="stable")
        report.data("minimal_depth", pd.DataFrame({"feature": depths.index, "minimal_depth": depths.to_numpy()}))
        caption = "How near the root the final forest first splits on each selected feature. Smaller is more important."
        report.figure("minimal_depth", partial(bars, depths[:_SHOWN], "mean minimal depth", "%.2f"), caption)


def add_odds_ratios(report: Report, logs: pd.DataFrame, labels: NDArray, groups: NDArray | None) -> None:
    rows = [(gene, *ratio, p) for gene in logs for ratio, p in [odds_ratio(labels, logs[gene].to_numpy(), groups)]]
    table = pd.DataFrame(rows, columns=["gene", "odds_ratio", "low", "high", "p"]).sort_values("p", kind="stable")
    report.data("odds_ratios", table.assign(q=adjusted(table["p"])))
    shown = report.tables["odds_ratios"][:_SHOWN].drop(columns="p")
    rows_shown = shown.rename(columns={"gene": "name", "odds_ratio": "ratio", "q": "p"}).assign(note="not estimable")
    report.section(SECTION)
    caption = (
        f"Odds ratios for one unit of log2 expression in the training cohort, each gene by itself: the {len(shown)} of "
        f"{len(table)} with the smallest p. q is adjusted for all of them."
    )
    report.figure("odds_ratios", partial(forest_plot, rows_shown, "odds ratio", "q"), caption)
