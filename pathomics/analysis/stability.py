"""How much the result owes to chance: repeated folds, selection across folds, and permuted outcomes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.analysis.performance import record_metrics
from pathomics.analysis.scores import Scores
from pathomics.cohort.patients import TRAINING
from pathomics.report import performance_figures as figures
from pathomics.report.document import Report
from pathomics.report.figures import bars
from pathomics.report.words import counted, p_phrase, rounded
from pathomics.stats.discrimination import discrimination
from pathomics.stats.intervals import Estimate

_SECTION, _SHOWN_FEATURES = "Stability", 20


def add_repeats(
    report: Report,
    scores: Scores,
    repeats: Mapping[str, Sequence[NDArray]],
    folds: Sequence[NDArray],
    published: Mapping[str, float],
) -> None:
    """`repeats` has, by model, the training patients' scores in each of the `folds`."""
    rows, outcome = [], scores.subjects.outcome
    for model, rounds in repeats.items():
        for number, (values, own) in enumerate(zip(rounds, folds, strict=True), 1):
            parts = [
                discrimination(outcome[own == fold], values[own == fold]).value for fold in np.unique(own[own >= 0])
            ]
            pooled = discrimination(outcome[own >= 0], values[own >= 0]).value
            rows.append((model, number, pooled, pd.Series(parts).mean()))
    report.data("repeats", table := pd.DataFrame(rows, columns=["model", "repeat", "pooled", "mean_of_folds"]))
    if len(folds) < 2:
        return
    report.section(_SECTION)
    by_model = dict(list(table.groupby("model", sort=False)))
    cells = pd.DataFrame(
        {
            "Model": model,
            f"{scores.measure}, mean (SD)": f"{rounded(own['pooled'].mean())} ({rounded(own['pooled'].std())})",
            "Range": f"{rounded(own['pooled'].min())} to {rounded(own['pooled'].max())}",
            "Mean within folds": rounded(own["mean_of_folds"].mean()),
            **({"Published": rounded(published[str(model)])} if model in published else {}),
        }
        for model, own in by_model.items()
    )
    caption = f"Cross-validation repeated on {len(folds)} sets of folds. The first is the one reported everywhere else."
    caption += (
        f" The {scores.measure} is of all folds' scores pooled; the mean within folds is of each fold's by itself."
    )
    if "Published" in cells:
        caption += " Published values come from their authors' own patients and quantification, so they need not agree."
    report.table(cells, caption, "repeats")
    draw = partial(figures.spread, table, "pooled", f"out-of-fold {scores.measure}")
    report.figure("repeats", draw, f"The out-of-fold {scores.measure} of each repeat, and the mean.")


def add_selection(report: Report, selected: Sequence[Sequence[str]], final: Sequence[str], offered: int) -> None:
    """`selected` has the features of each fold."""
    counts = Counter(name for names in selected for name in names)
    kept = set(final)
    names = sorted({*counts, *kept}, key=lambda name: (-counts[name], name not in kept, name))
    rows = [(name, counts[name], counts[name] / len(selected), int(name in kept)) for name in names]
    report.data("selection", table := pd.DataFrame(rows, columns=["feature", "folds", "share", "in_final_model"]))
    report.section(_SECTION)
    if (table["share"] == 1).all():
        report.text(f"Every fold used the same {len(final):,} of the {offered:,} features.")
        return
    steady = sum(2 * counts[name] > len(selected) for name in final)
    report.text(
        f"The final model uses {len(final):,} of {offered:,} features, and {steady:,} of them were also selected in "
        f"most of the {len(selected)} folds."
    )
    if 2 * steady < len(final):
        report.caution(
            f"Selection is unstable: only {steady} of the {len(final)} features recur in most folds, so do not read "
            "much into any one."
        )
    leading = table[:_SHOWN_FEATURES]
    shares = pd.Series(100 * leading["share"].to_numpy(), [name + " *" * (name in kept) for name in leading["feature"]])
    draw = partial(bars, shares, f"% of {len(selected)} folds", "%.0f")
    report.figure("selection", draw, "The features selected most often. An asterisk marks those of the final model.")


def add_permutations(report: Report, scores: Scores, null: NDArray) -> None:
    training = scores.subjects.cohorts == TRAINING
    observed = discrimination(scores.subjects.outcome[training], scores.main["score"].to_numpy()[training]).value
    p = (1 + (null >= observed).sum()) / (1 + len(null))
    record_metrics(report, TRAINING, scores.name, {"permutation_p": Estimate(p)})
    report.data("permutations", pd.DataFrame({"permutation": np.arange(len(null)) + 1, "value": null}))
    report.section(_SECTION)
    sentence = (
        f"Against {counted(len(null), 'permutation')} of the outcome, each trained and validated anew, {p_phrase(p)}."
    )
    report.result.append(sentence)
    draw = partial(figures.null_distribution, null, observed, f"out-of-fold {scores.measure}")
    report.figure("permutations", draw, sentence)
