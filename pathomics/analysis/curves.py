"""ROC and precision-recall curves, with the areas under them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from pathomics.stats.roc import auc, has_both_classes


class Curve(NamedTuple):
    x: NDArray
    y: NDArray
    area: float


class Curves(NamedTuple):
    """Of one cohort. A model has None if its scored patients are all of one class."""

    models: dict[str, Curve | None]
    prevalence: float


def roc(labels: NDArray, scores: pd.Series) -> Curve:
    false_positives, true_positives, _ = roc_curve(labels, scores)
    return Curve(false_positives, true_positives, auc(labels, scores).value)


def precision_recall(labels: NDArray, scores: pd.Series) -> Curve:
    precision, recall, _ = precision_recall_curve(labels, scores)
    return Curve(recall, np.append(precision[:-1], precision[-2]), average_precision_score(labels, scores))


def curves_of(labels: NDArray, scores: pd.DataFrame, kind: Callable[[NDArray, pd.Series], Curve]) -> Curves:
    """`scores` has a column for each model, whose curve is of the patients that it scored."""
    models = {}
    for name, values in scores.items():
        known = values.notna().to_numpy()
        models[str(name)] = kind(labels[known], values[known]) if has_both_classes(labels[known]) else None
    return Curves(models, labels.mean())


def curves_by_class(labels: NDArray, scores: NDArray, names: Sequence[str]) -> Curves:
    """The ROC curve of each class against the rest."""
    sides = {name: (labels == label, pd.Series(scores[:, label])) for label, name in enumerate(names)}
    return Curves({name: roc(*pair) if has_both_classes(pair[0]) else None for name, pair in sides.items()}, np.nan)
