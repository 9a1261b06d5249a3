"""`train`, and its SHAP values against shap's model-agnostic explainer."""

import time

import numpy as np
import pandas as pd
import shap

from pathomics import load_model
from pathomics.explain.shapley import explain
from scripts.bench.common import Scene, best_of, command_cost, show, show_ratio
from scripts.support import cohorts

_PATIENTS = 3


def train(scene: Scene) -> None:
    inputs, study = cohorts.noise(scene.folder, 273, signal=0.5), scene.folder / "study"
    cost = command_cost("train", *inputs, f"out={study}")
    show("train on 273 x 2,573, with its report", f"{cost.seconds:.1f} s", cost.seconds <= 60, "60 s")
    cost = command_cost("predict", f"model={study}", inputs[1], f"out={scene.folder / 'predicted'}")
    show("predict for the same 273", f"{cost.seconds:.1f} s")


def shap_values(scene: Scene) -> None:
    """CPU-seconds a patient. Errors are against the enumeration of all 4,096 coalitions."""
    if not (scene.folder / "study").exists():
        train(scene)
    model, features = load_model(scene.folder / "study"), pd.read_csv(scene.folder / "noise.csv", index_col=0)
    points, predict = model.estimator.prepare(features[:_PATIENTS]), model.estimator.score_prepared
    masker = shap.maskers.Independent(model.background, max_samples=len(model.background))
    exact_explainer = shap.ExactExplainer(predict, masker)
    started = time.process_time()
    exact = exact_explainer(points, silent=True).values
    theirs, their_error = (time.process_time() - started) / _PATIENTS, 0.0

    def error_of(values: np.ndarray) -> float:
        return float(np.sqrt(np.mean((values - exact) ** 2)))

    our_error = error_of(explain(model, features[:_PATIENTS], 1).parts[0].values.to_numpy())
    ours = best_of(1, lambda: explain(model, features, 1)) / len(features)
    sampler = shap.PermutationExplainer(predict, masker, seed=0)
    sampler(points[:1], max_evals=25, silent=True)
    for evaluations in 25 * 2 ** np.arange(8):
        started = time.process_time()
        error = error_of(sampler(points, max_evals=int(evaluations), silent=True).values)
        seconds = (time.process_time() - started) / _PATIENTS
        if error <= our_error or seconds > theirs:
            theirs, their_error = min((theirs, 0.0), (seconds, error))
            break
    show("root mean square error, ours and shap's", f"{our_error:.1e} and {their_error:.1e}")
    show_ratio("SHAP, against shap's cheapest way to that error", ours, theirs, 10)
