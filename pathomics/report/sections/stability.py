"""How much the result owes to chance: repeated folds, selection across folds, and permuted outcomes."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from pathomics.analysis.evaluation import Evaluation
from pathomics.cohort.patients import TRAINING
from pathomics.report.document import Report
from pathomics.report.figures import performance as figures
from pathomics.report.figures.style import bars
from pathomics.report.formatting import counted, p_phrase, rounded
from pathomics.targets.target import Target

_SECTION, _SHOWN_FEATURES = "Stability", 20


def add_repeats(report: Report, table: pd.DataFrame, target: Target, published: Mapping[str, float]) -> None:
    if (count := table["repeat"].max()) < 2:
        return
    report.section(_SECTION)
    by_model, measure = dict(list(table.groupby("model", sort=False))), target.measure
    heading = f"{target.measure_heading}, mean (SD)"
    cells = pd.DataFrame(
        {
            "Model": model,
            heading: f"{rounded(rows['pooled'].mean())} ({rounded(rows['pooled'].std())})",
            "Range": f"{rounded(rows['pooled'].min())} to {rounded(rows['pooled'].max())}",
            "Mean within folds": rounded(rows["mean_of_folds"].mean()),
            **({"Published": rounded(published[str(model)])} if model in published else {}),
        }
        for model, rows in by_model.items()
    )
    caption = f"Cross-validation repeated on {count} sets of folds. The first is the one reported everywhere else."
    caption += f" The {measure} is of all folds' scores pooled; the mean within folds is of each fold's by itself."
    if "Published" in cells:
        caption += " Published values come from their authors' own patients and quantification, so they need not agree."
    report.table(cells, caption, "repeats")
    draw = partial(figures.spread, table, "pooled", f"out-of-fold {measure}", target.chance)
    report.figure("repeats", draw, f"The out-of-fold {measure} of each repeat, and the mean.")


def add_selection(report: Report, table: pd.DataFrame, folds: int, offered: int) -> None:
    final = table[table["in_final_model"] == 1]
    report.section(_SECTION)
    if (table["share"] == 1).all():
        report.text(f"Every fold used the same {len(final):,} of the {offered:,} features.")
        return
    steady = (final["share"] > 0.5).sum()
    report.text(
        f"The final model uses {len(final):,} of {offered:,} features, and {steady:,} of them were also selected in "
        f"most of the {folds} folds."
    )
    if 2 * steady < len(final):
        report.caution(
            f"Selection is unstable: only {steady} of the {len(final)} features recur in most folds, so do not read "
            "much into any one."
        )
    leading = table[:_SHOWN_FEATURES]
    shares = pd.Series(
        100 * leading["share"].to_numpy(), leading["feature"] + np.where(leading["in_final_model"], " *", "")
    )
    draw = partial(bars, shares, f"% of {folds} folds", "%.0f")
    report.figure("selection", draw, "The features selected most often. An asterisk marks those of the final model.")


def add_permutations(report: Report, evaluation: Evaluation) -> None:
    target, null = evaluation.scores.target, evaluation.tables["permutations"]["value"].to_numpy()
    observed, measure = evaluation.main[TRAINING][target.metric].value, target.measure
    p = evaluation.tables.rows("metrics", metric="permutation_p")["value"].item()
    report.section(_SECTION)
    sentence = (
        f"Against {counted(len(null), 'permutation')} of the outcome, each trained and validated anew, {p_phrase(p)}."
    )
    report.result.append(sentence)
    draw = partial(figures.null_distribution, null, observed, f"out-of-fold {measure}")
    report.figure("permutations", draw, sentence)
