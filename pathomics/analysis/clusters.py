"""Patients whom the model scores for the same reasons, and the expression data before and after normalisation."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

from pathomics.analysis.scores import Scores
from pathomics.cohort.patients import TRAINING
from pathomics.explain.shapley import Explanation
from pathomics.report.document import Report
from pathomics.report.omics_figures import cluster_heatmap, components
from pathomics.report.shap_figures import LEADING
from pathomics.report.words import interval, joined
from pathomics.stats.classes import proportion
from pathomics.stats.discrimination import classes_of

_SECTION, _MOST_CLUSTERS = "Clusters", 9


def _two_components(values: NDArray) -> tuple[NDArray, NDArray]:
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


def add_clusters(report: Report, scores: Scores, explanation: Explanation, seed: int) -> None:
    subjects, values = scores.subjects, explanation.values
    clusters = _cluster(values.to_numpy(), subjects.cohorts == TRAINING, seed)
    report.data("clusters", pd.DataFrame({"patient": values.index, "cohort": subjects.cohorts, "cluster": clusters}))
    classes, cells = classes_of(subjects.outcome), []
    for cluster in np.unique(clusters):
        means = values[clusters == cluster].mean().sort_values(key=np.abs, ascending=False)[:3]
        cell = {
            "Cluster": str(cluster),
            "Strongest features": joined([f"{name} ({value:+.2f})" for name, value in means.items()]),
        }
        for cohort, inside in subjects.by_cohort().items():
            members = inside & (clusters == cluster)
            own = classes[members]
            cell[cohort] = f"{own.sum()} of {len(own)}: {interval(proportion(own, subjects.groups_in(members)), 2)}"
        cells.append(cell)
    report.section(_SECTION)
    caption = (
        "Clusters of patients by their SHAP values, and how many in each "
        f"{'had an event' if subjects.target else f'are of the class {subjects.classes[1]}'}. The model has seen "
        "the training patients' outcomes, so their clusters look purer than new patients' will."
    )
    report.table(pd.DataFrame(cells), caption, "clusters")
    points = _two_components(values.to_numpy())
    draw = partial(components, {"SHAP values": points}, np.array([f"cluster {number}" for number in clusters]))
    report.figure("cluster_pca", draw, "The first two principal components of the SHAP values.")
    names = explanation.importance.index[:LEADING]
    features = explanation.features[names]
    for name, shown, label in (
        ("shap", values[names], "SHAP value"),
        ("values", (features - features.mean()) / features.std(), "standardised value"),
    ):
        report.figure(
            f"cluster_{name}",
            partial(cluster_heatmap, shown, clusters, label),
            f"Each leading feature's {label}, by cluster.",
        )


def add_normalisation(report: Report, before: NDArray, after: NDArray, batches: NDArray) -> None:
    report.section(_SECTION)
    panels = {"log2 counts per million": _two_components(before), "as the model sees them": _two_components(after)}
    draw = partial(components, panels, np.where(batches == "", "no batch given", batches))
    report.figure("expression_pca", draw, "Principal components of the genes that the model was offered, by batch.")
