"""`train`: validate, fit, explain and save."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.patients import TRAINING
from pathomics.core.tables import write_table
from pathomics.core.threads import default_threads
from pathomics.explain.shapley import choose_background, explain
from pathomics.learning.ensemble import Ensemble
from pathomics.learning.model import Model
from pathomics.learning.validation import validate
from pathomics.pipeline.outputs import protect_inputs, write_frame, write_left_out, write_predictions
from pathomics.pipeline.study_data import gather_study
from pathomics.pipeline.study_settings import StudySettings
from pathomics.report import shap_figures
from pathomics.report.figures import save_figure
from pathomics.stats.classes import class_metrics
from pathomics.stats.roc import Estimate, auc

log = logging.getLogger(__name__)
APPARENT = f"{TRAINING} (apparent)"
_TABLES = ("metrics.csv", "predictions.csv", "shap.csv", "folds.csv", "left_out.csv")


def _metrics(labels: NDArray, predictions: pd.DataFrame) -> dict[str, Estimate]:
    return {
        "patients": Estimate(len(labels)),
        "responders": Estimate(int(labels.sum())),
        "auc": auc(labels, predictions["score"]),
        **class_metrics(labels, predictions["predicted"]),
        "brier": Estimate(float(np.mean((predictions["probability"] - labels) ** 2))),
    }


def run_study(settings: StudySettings, out: Path) -> pd.DataFrame:
    """Write the study's files to `out`, and return its metrics."""
    protect_inputs(out, _TABLES, [settings.cohort, settings.table])
    data = gather_study(settings)
    features, labels, cohorts, learner = data.features, data.labels, data.cohorts, settings.learner
    training, threads = cohorts == TRAINING, settings.threads or default_threads()
    log.info("Training on %d patients with %d features", training.sum(), features.shape[1])
    estimator = Ensemble(
        tuple(learner.members),
        n_selected=learner.n_selected,
        clip_sd=learner.clip_sd,
        tune=learner.tune,
        folds=settings.folds,
        random_state=settings.seed,
    )
    validated = validate(
        estimator, features[training], labels[training], data.groups[training], seed=settings.seed, workers=threads
    )
    background = choose_background(validated.model.prepare(features[training]), settings.seed)
    model = Model(validated.model, background, data.label, data.recipe, data.encoding)
    final = model.predict(features)
    predictions = pd.concat([validated.predictions, final[~training]]).loc[features.index]
    explanation = explain(model, features, threads)

    names = [TRAINING, *sorted(set(cohorts.tolist()) - {TRAINING})]
    results = {name: _metrics(labels[cohorts == name], predictions[cohorts == name]) for name in names}
    for name, result in results.items():
        where = f"{name}, out of fold" if name == TRAINING else name
        log.info("%s: AUC %.3f (95%% CI %.3f to %.3f), %d patients", where, *result["auc"], result["patients"].value)
    results[APPARENT] = _metrics(labels[training], final[training])
    metrics = pd.DataFrame(
        [
            (name, learner.name, metric, *estimate)
            for name, result in results.items()
            for metric, estimate in result.items()
        ],
        columns=["cohort", "model", "metric", "value", "low", "high"],
    )

    model.save(out)
    write_frame(out / "metrics.csv", metrics)
    write_predictions(out, data.cohort, predictions, explanation)
    write_table(
        out / "folds.csv", ["patient", "fold"], zip(features.index[training], validated.folds.tolist(), strict=True)
    )
    write_left_out(out, data.cohort)
    for draw in (shap_figures.beeswarm, shap_figures.bar):
        save_figure(out / "figures", f"shap_{draw.__name__}", partial(draw, explanation))
    log.info("The model, tables and figures are in %s", out)
    return metrics
