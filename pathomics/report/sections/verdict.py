"""A report's first screen: the result, and the reasons to doubt it that its numbers give."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pathomics.analysis.evaluation import Evaluation
from pathomics.analysis.scores import Scores
from pathomics.cohort.patients import TRAINING
from pathomics.core.errors import listing
from pathomics.report.document import Report
from pathomics.report.formatting import UNDEFINED, counted, interval, joined, p_phrase
from pathomics.stats.intervals import Estimate

#: By cohort, the main model's metrics.
Results = Mapping[str, Mapping[str, Estimate]]
# Below this many patients in a class, an AUC of 0.75 has an interval of some 0.15 either way.
_FEW = 20
_COHORTS_IN_SENTENCE, _TOO_GOOD = 4, 0.98
#: Those that a kind of target has are shown.
_KEY_METRICS = (
    ("sensitivity", "Sensitivity", 2),
    ("specificity", "Specificity", 2),
    ("balanced_accuracy", "Balanced accuracy", 2),
    ("brier", "Brier score", 3),
    ("r2", "R²", 2),
    ("mae", "Mean absolute error", 3),
)


def _key_figures(scores: Scores, results: Results) -> pd.DataFrame:
    rows = []
    for cohort, metrics in results.items():
        row = {"Cohort": scores.title(cohort), "Patients": f"{metrics['patients'].value:,.0f}"}
        if scores.target.count_metric:
            row[scores.target.cases_heading] = f"{metrics[scores.target.count_metric].value:,.0f}"
        row[f"{scores.target.measure_heading} (95% CI)"] = interval(metrics[scores.target.metric])
        rows.append(
            row
            | {
                title: interval(metrics[name], digits, ratio=name == "mae")
                for name, title, digits in _KEY_METRICS
                if name in metrics
            }
        )
    return pd.DataFrame(rows).fillna(UNDEFINED)


def _sentence(scores: Scores, values: Mapping[str, Estimate]) -> str:
    target, others, phrases = scores.target, dict(values), []
    if scores.out_of_fold and TRAINING in others:
        phrases.append(f"{interval(others.pop(TRAINING))} in cross-validation")
    if len(others) > _COHORTS_IN_SENTENCE:
        phrases.append(f"{min(others.values()).value:.3f} to {max(others.values()).value:.3f} in {len(others)} cohorts")
    else:
        phrases += [f"{interval(value)} in {scores.title(cohort)}" for cohort, value in others.items()]
    model = scores.name.replace("the model", "The model")
    if scores.out_of_fold:
        model = "The ensemble" if scores.name == "ensemble" else f"The {scores.name} model"
    phrases[0] = phrases[0].replace(" (", " (95% CI ", 1)
    return f"{model} predicted {target.name} with {target.a_measure} of {joined(phrases)}."


def _doubt_sizes(report: Report, scores: Scores) -> None:
    small = []
    for cohort, rows in scores.clinical.by_cohort().items():
        count, noun, where = scores.target[rows & scores.known(scores.name)].effective_size()
        if 0 < count < _FEW:
            small.append(f"{scores.title(cohort)} has {counted(count, noun)}{where}")
    if small:
        report.caution(f"Estimates are imprecise: {joined(small)}.")
    groups = scores.clinical.groups
    few = [
        f"{scores.title(cohort)} has {counted(len(set(groups[rows])), 'group')}"
        for cohort, rows in scores.clinical.by_cohort().items()
        if len(set(groups[rows])) < min(int(rows.sum()), _FEW)
    ]
    if few:
        survival = " Those of survival are too narrow with so few." if scores.clinical.endpoints else ""
        report.caution(f"Intervals and tests rest on groups, and {joined(few)}.{survival}")


def state_simpler_models(report: Report, evaluation: Evaluation, simpler: list[str]) -> None:
    """Name those that score higher than the main model, whether or not the difference is beyond chance."""
    if not simpler:
        return
    scores, tests = evaluation.scores, evaluation.tables["comparisons"]
    ahead = tests[tests["other"].isin(simpler) & (tests["difference"] <= -0.0005)]
    phrases = []
    for cohort, rivals in ahead.groupby("cohort", sort=False):
        best, *others = rivals.sort_values("difference", kind="stable").itertuples()
        value = evaluation.metrics[str(cohort)][best.other][scores.target.metric].value
        # Mixtures of the members, and the model less a part, are many and say the least.
        names = sorted((row.other for row in others), key=lambda name: " + " in name or name.startswith("without "))
        also = f", and also {listing(names, 5)}" if names else ""
        phrases.append(f"in {scores.title(str(cohort))}, {best.other} with {value:.3f} ({p_phrase(best.p)}){also}")
    if phrases:
        report.result.append(f"A simpler model beats it: {'; '.join(phrases)}.")


def state_result(report: Report, evaluation: Evaluation) -> None:
    scores, results = evaluation.scores, evaluation.main
    report.key_figures = _key_figures(scores, results)
    values = {cohort: metrics[scores.target.metric] for cohort, metrics in results.items()}
    defined = {cohort: value for cohort, value in values.items() if not np.isnan(value.value)}
    if defined:
        report.result.append(_sentence(scores, defined))
    if undefined := [cohort for cohort in values if cohort not in defined]:
        report.caution(
            f"There is no {scores.target.measure} for {joined(undefined)}: its outcomes or scores do not vary."
        )
    if chance := [scores.title(cohort) for cohort, value in defined.items() if not value.low > scores.target.chance]:
        report.caution(
            f"The result is not shown to beat chance in {joined(chance)}: its interval does not lie above "
            f"{scores.target.chance:g}."
        )
    if perfect := [scores.title(cohort) for cohort, value in defined.items() if value.low >= _TOO_GOOD]:
        report.caution(
            f"A result as near perfect as that in {joined(perfect)} is rare. Check that no feature gives the outcome "
            "away."
        )
    _doubt_sizes(report, scores)
