"""ComBat-seq and DESeq2's VST as a fitted transform, so that a held-out patient informs neither, nor any label."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin

from pathomics.core.errors import PathomicsError
from pathomics.core.extras import optional
from pathomics.omics.association import quietly
from pathomics.omics.expression import log_cpm

_TREND_GENES, _LEAST_MEAN = 1000, 5


class BatchCorrection(BaseEstimator):
    """ComBat-seq without covariates, for some of the genes. A batch of under two fitted samples is left as is."""

    def fit(self, counts: NDArray, batches: NDArray, genes: NDArray) -> Self:
        names, sizes = np.unique(batches[batches >= 0], return_counts=True)
        self.batches_ = names[sizes > 1] if (sizes > 1).sum() > 1 else names[:0]
        if not len(self.batches_):
            return self
        edger, members = optional("inmoose.edgepy", "omics"), [batches == name for name in self.batches_]
        self.counted_ = np.flatnonzero(np.all([counts[rows].any(axis=0) for rows in members], axis=0))
        self.genes_ = np.intersect1d(genes, self.counted_)
        rates, dispersions = [], []
        for rows in members:
            observed, offsets = (
                counts[np.ix_(rows, self.genes_)].T,
                np.log(counts[np.ix_(rows, self.counted_)].sum(axis=1)),
            )
            model = {"design": np.ones((rows.sum(), 1)), "offset": offsets}
            with quietly():
                common = edger.estimateGLMCommonDisp(observed, subset=len(observed), **model)
                dispersions.append(edger.estimateGLMTagwiseDisp(observed, common, prior_df=0, **model))
                rates.append(edger.mglmOneGroup(observed, dispersions[-1], offsets))
        self.log_rates_, self.dispersions_ = np.array(rates), np.array(dispersions)
        self.shared_log_rate_ = np.average(self.log_rates_, 0, [rows.sum() for rows in members])
        return self

    def transform(self, counts: NDArray, batches: NDArray) -> NDArray:
        """Each count becomes the same quantile of a distribution without the batch's effect."""
        corrected = counts.copy()
        for place, name in enumerate(self.batches_):
            cells = np.ix_(batches == name, self.genes_)
            observed, depth = counts[cells], counts[np.ix_(batches == name, self.counted_)].sum(axis=1, keepdims=True)
            below = _negative_binomial(depth * np.exp(self.log_rates_[place]), self.dispersions_[place]).cdf(
                observed - 1
            )
            shared = _negative_binomial(depth * np.exp(self.shared_log_rate_), self.dispersions_.mean(axis=0))
            kept = (observed <= 1) | (below > 1 - 1e-4)  # as ComBat-seq leaves them
            corrected[cells] = np.where(kept, observed, np.maximum(shared.ppf(np.where(kept, 0.5, below)), 0) + 1)
        return corrected


def _negative_binomial(mean: NDArray, dispersion: NDArray) -> stats.rv_discrete:
    return stats.nbinom(1 / dispersion, 1 / (1 + mean * dispersion))


class Stabiliser(BaseEstimator):
    """DESeq2's `vst` with blind=TRUE, keeping the fitted samples' geometric means and dispersion trend."""

    def fit(self, counts: NDArray) -> Self:
        self.reference_ = np.flatnonzero((counts > 0).all(axis=0))
        if not len(self.reference_):
            raise PathomicsError(
                "No gene is counted in every training patient, so there are no size factors. Remove the failed samples."
            )
        self.log_means_ = np.log(counts[:, self.reference_]).mean(axis=0)
        means = (counts / self.size_factors(counts)).mean(axis=0)
        ordered = np.argsort(means, kind="stable")[np.sort(means) > _LEAST_MEAN]
        if len(ordered) < 20:
            raise PathomicsError("Too few genes have counts for a dispersion trend. Use counts=log_cpm.")
        spread = ordered[np.unique(np.linspace(0, len(ordered) - 1, _TREND_GENES).round().astype(int))]
        with quietly():
            sample = pd.DataFrame(counts[:, spread].astype(np.int64)).rename(index=str, columns=str)
            data = optional("pydeseq2.dds", "omics").DeseqDataSet(
                counts=sample, metadata=sample[[]], design="~1", n_cpus=1, quiet=True
            )
            data.vst_fit()
        # Where no curve fits, PyDESeq2 turns to one dispersion for all genes.
        trend = data.uns.get("vst_trend_coeffs") or {
            "a0": stats.trim_mean(data.var["vst_genewise_dispersions"].dropna(), 0.001),
            "a1": 0,
        }
        self.asymptote_, self.extra_poisson_ = float(trend["a0"]), float(trend["a1"])
        return self

    def size_factors(self, counts: NDArray) -> NDArray:
        observed = counts[:, self.reference_]
        ratios = np.log(np.where(observed > 0, observed, np.nan)) - self.log_means_
        return np.exp(np.nanmedian(ratios, axis=1, keepdims=True))

    def transform(self, counts: NDArray) -> NDArray:
        scaled, floor = self.asymptote_ * counts / self.size_factors(counts), 1 + self.extra_poisson_
        return np.log2((floor + 2 * scaled + 2 * np.sqrt(scaled * (floor + scaled))) / (4 * self.asymptote_))


class CountNormaliser(TransformerMixin, BaseEstimator):
    """For a matrix whose columns from `start` on are counts, and whose last numbers each patient's batch.

    Only the `top_genes` that vary most within batches are kept. The other genes and the batch become constant.
    """

    def __init__(self, start: int = 0, top_genes: int | None = None) -> None:
        self.start = start
        self.top_genes = top_genes

    def fit(self, features: NDArray) -> Self:
        counts, batches = features[:, self.start : -1], features[:, -1]
        logs = log_cpm(pd.DataFrame(counts))
        spread = (logs - logs.groupby(batches).transform("mean")).var().to_numpy()
        expressed = np.flatnonzero(counts.sum(axis=0) >= _LEAST_MEAN)
        self.genes_ = np.sort(expressed[np.argsort(-spread[expressed], kind="stable")][: self.top_genes])
        self.correction_ = BatchCorrection().fit(counts, batches, self.genes_)
        self.stabiliser_ = Stabiliser().fit(self.correction_.transform(counts, batches))
        return self

    def transform(self, features: NDArray) -> NDArray:
        corrected = self.correction_.transform(features[:, self.start : -1], features[:, -1])
        result = np.zeros_like(features)
        result[:, : self.start] = features[:, : self.start]
        result[:, self.start + self.genes_] = self.stabiliser_.transform(corrected)[:, self.genes_]
        return result
