"""Imputation, standardisation and selection, as one transformer that remembers only what it keeps."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from pathomics.core.errors import PathomicsError
from pathomics.learning.selectors import SELECTORS

# Variation below this share of a feature's size is rounding.
_CONSTANT = 1e-10


class Preparation(TransformerMixin, BaseEstimator):
    """Fills gaps with the median, standardises, and keeps the features that `selector` chooses.

    Values are clipped at `clip_sd`, so that a feature which hardly varied in training cannot decide a score alone.
    """

    def __init__(
        self, n_selected: int | None = 12, clip_sd: float | None = 5.0, selector: str = "lasso", seed: int = 0
    ) -> None:
        self.n_selected = n_selected
        self.clip_sd = clip_sd
        self.selector = selector
        self.seed = seed

    def fit(self, features: NDArray, *outcomes: NDArray) -> Self:
        """Each of the `outcomes` chooses its own `n_selected`."""
        present = np.flatnonzero(~np.isnan(features).all(axis=0))
        values = features[:, present]
        gaps = np.flatnonzero(np.isnan(values).any(axis=0))
        values[:, gaps] = np.where(np.isnan(values[:, gaps]), np.nanmedian(values[:, gaps], axis=0), values[:, gaps])
        mean, scale = values.mean(axis=0), values.std(axis=0)
        kept = np.flatnonzero(scale > _CONSTANT * np.abs(mean))
        if not len(kept):
            raise PathomicsError("No feature varies among the training patients. Check the features that were given.")
        if self.n_selected is not None:
            standard = self._clipped((values[:, kept] - mean[kept]) / scale[kept])
            chosen = [SELECTORS[self.selector].choose(standard, one, self.n_selected, self.seed) for one in outcomes]
            kept = kept[np.unique(np.concatenate(chosen))]
        self.selected_, self.mean_, self.scale_ = present[kept], mean[kept], scale[kept]
        self.median_ = np.median(values[:, kept], axis=0)
        return self

    def _clipped(self, values: NDArray) -> NDArray:
        return values if self.clip_sd is None else np.clip(values, -self.clip_sd, self.clip_sd)

    def transform(self, features: NDArray) -> NDArray:
        values = features[:, self.selected_]
        return np.ascontiguousarray(
            self._clipped((np.where(np.isnan(values), self.median_, values) - self.mean_) / self.scale_)
        )
