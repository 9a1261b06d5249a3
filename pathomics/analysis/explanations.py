"""What drives a model's score: its features' importance and effects, and clusters of patients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

from pathomics.analysis.tables import Tables
from pathomics.cohort.clinical_data import ClinicalData
from pathomics.cohort.patients import TRAINING
from pathomics.explain.shapley import Explanation, Explanations
from pathomics.learning.model import Model
from pathomics.omics.association import adjusted
from pathomics.stats.classes import proportion
from pathomics.stats.intervals import Estimate
from pathomics.stats.odds import odds_ratio

#: How many features are looked at closely.
LEADING = 15
_MOST_CLUSTERS = 9
#: Each row's first two principal components, and their shares of the variance.
Components = tuple[NDArray, NDArray]


def shap_tables(explanation: Explanations) -> Tables:
    """`feature_values` has the most important first."""
    patients, rows = explanation.features.index, []
    for part in explanation.parts:
        front = {"patient": patients, **({"class": part.name} if part.name else {}), "base_value": part.base_value}
        rows.append(pd.concat([pd.DataFrame(front, patients), part.values], axis=1))
    values = explanation.features[explanation.importance.index].rename_axis("patient").reset_index()
    return Tables(shap=pd.concat(rows), feature_values=values)


def feature_tables(model: Model, explanation: Explanations) -> Tables:
    importance = explanation.importance
    table = pd.DataFrame({"feature": importance.index, "mean_absolute_shap": importance.to_numpy()})
    tables = Tables(importance=table.assign(meaning=table["feature"].map(model.describe)))
    if len(importance) > 1:
        matrix = explanation.features[importance.index[:LEADING]].corr()
        pairs = [(one, other, matrix.loc[one, other]) for one in matrix for other in matrix if one != other]
        tables.add("correlations", pd.DataFrame(pairs, columns=["feature", "other", "pearson"]))
    form, *others = model.estimator.forms_.values()
    tables.update({} if others else form.effects(model.estimator.selected_features_))
    return tables


def odds_ratios(logs: pd.DataFrame, labels: NDArray, groups: NDArray | None) -> pd.DataFrame:
    rows = [(gene, *ratio, p) for gene in logs for ratio, p in [odds_ratio(labels, logs[gene].to_numpy(), groups)]]
    table = pd.DataFrame(rows, columns=["gene", "odds_ratio", "low", "high", "p"]).sort_values("p", kind="stable")
    return table.assign(q=adjusted(table["p"]))


def two_components(values: NDArray) -> Components:
    analysis = PCA(2, random_state=0)
    return analysis.fit_transform(np.pad(values, ((0, 0), (0, 1)))), analysis.explained_variance_ratio_


def _cluster(values: NDArray, training: NDArray, seed: int) -> NDArray:
    """k-means on the training patients, with the k of the best silhouette, numbered from 1 by rising score."""
    known = values[training]
    most = min(_MOST_CLUSTERS, len(np.unique(known, axis=0)), len(known) - 1)
    fits = [KMeans(count, n_init=10, random_state=seed).fit(known) for count in range(2, most + 1)]
    if not fits:
        return np.ones(len(values), int)
    best = max(fits, key=lambda fit: silhouette_score(known, fit.labels_))
    return 1 + best.cluster_centers_.sum(axis=1).argsort().argsort()[best.predict(values)]


@dataclass(frozen=True)
class Clusters:
    """Patients whom the model scores for the same reasons. `cases` has, by cluster and cohort, how many of how many."""

    numbers: NDArray
    components: Components
    cases: dict[int, dict[str, tuple[int, int, Estimate]]]

    @classmethod
    def of(cls, clinical: ClinicalData, explanation: Explanation, seed: int) -> "Clusters":
        values = explanation.values.to_numpy()
        numbers = _cluster(values, clinical.cohorts == TRAINING, seed)

        def share(rows: NDArray) -> tuple[int, int, Estimate]:
            cases = clinical.target[rows].cases
            return int(cases.sum()), len(cases), proportion(cases, clinical.groups_in(rows))

        cohorts = clinical.by_cohort().items()
        cases = {
            number: {name: share(rows & (numbers == number)) for name, rows in cohorts} for number in np.unique(numbers)
        }
        return cls(numbers, two_components(values), cases)
