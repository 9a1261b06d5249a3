"""The voting ensemble, as a scikit-learn classifier that does its own selection, tuning and calibration."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from pathomics.core.errors import PathomicsError
from pathomics.learning.learner import Learner
from pathomics.targets.binary import Binary


class Ensemble(ClassifierMixin, Learner):
    """The mean of a LASSO, nearest neighbours, a tree and a forest, fitted as regressors on 0/1 labels.

    `fit` runs its own `folds`-fold validation, with selection repeated in every fold. Those held-out scores choose each
    member's settings, the threshold and the calibration. Missing values are allowed.

    Parameters:
        members: any of "lasso", "knn", "tree" and "forest"; or one of "ridge", "logistic", "elastic_net", "svm",
            "boosting".
        selector: "lasso" or "shap".
        n_selected: the most features that are kept, or None for all.
        clip_sd: where standardised values are clipped, or None.
        tune: whether each member's settings are chosen, or left at their defaults.
        oversample: whether SMOTE balances the classes that the members are fitted on.
        sensitivity: what the threshold must reach, or None for Youden's.
        normaliser: a transformer that is fitted first, without labels, and keeps the columns.
        folds, random_state: of the inner validation.

    Example:
        >>> model = Ensemble(["lasso", "knn"]).fit(patients[["TMB", "age"]], patients["response"])
        >>> model.predict_proba(patients[["TMB", "age"]]).shape
        (60, 2)
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _target(self, y: ArrayLike) -> Binary:
        y = validate_data(self, y=y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise PathomicsError(
                f"Only binary classification is supported. The labels hold {len(self.classes_)} class(es). "
                "For others, use pathomics.api.train with task=."
            )
        return Binary(labels)

    def decision_function(self, X: ArrayLike) -> NDArray:
        return self.predict_score(X) - self.threshold_

    def predict_proba(self, X: ArrayLike) -> NDArray:
        scores = self.predict_score(X)
        probability = self.calibration_.probabilities(scores)
        return np.column_stack([1 - probability, probability])

    def predict(self, X: ArrayLike) -> NDArray:
        """By the threshold, which need not lie at a probability of one half."""
        positive = self.decision_function(X) >= 0
        return self.classes_[positive.astype(int)]
