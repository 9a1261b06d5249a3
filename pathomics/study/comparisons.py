"""What a study's model is compared with, on the folds of its own cross-validation, `main`."""

import itertools
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.cohort.bags import Bags
from pathomics.core.errors import PathomicsError
from pathomics.core.settings import ATTENTION
from pathomics.core.threads import in_processes
from pathomics.families import FAMILIES
from pathomics.learning.folds import NEVER_FITTED
from pathomics.learning.members import MEMBERS
from pathomics.learning.model import learner_for
from pathomics.learning.validation import CrossValidation, Variants, held_out_scores, permuted
from pathomics.study.data import StudyData
from pathomics.study.design import make_folds
from pathomics.study.settings import StudySettings
from pathomics.targets.target import Target

log = logging.getLogger(__name__)
# Each site that is left out costs a fit, and a small one gives no usable estimate.
_SMALLEST_SITE = 5


def suits(member: str, target: Target) -> bool:
    return MEMBERS[member].suits(type(target))


def variants(settings: StudySettings, target: Target) -> Variants:
    """The model, and the other learners that share its selected features."""
    members, compare = settings.learner.members, settings.compare
    found: dict[str, Sequence[str]] = {settings.learner.name: members}
    if settings.learner.is_attention:
        return found
    if "members" in compare:
        found |= {" + ".join(some): some for size in range(1, len(members)) for some in combinations(members, size)}
    return found | {
        name: [name] for name in ("logistic", "svm") if name in compare and suits(name, target) and [name] != members
    }


def _by_another(main: CrossValidation, member: str, workers: int, **parameters: Any) -> NDArray:
    learner = learner_for(main.target, **main.learner.get_params(deep=False) | parameters | {"members": [member]})
    calls = [(replace(main, learner=learner), [fold]) for fold in np.unique(main.folds)]
    return np.fmax.reduce(in_processes(CrossValidation.scores, calls, workers))


def by_ridge(main: CrossValidation, workers: int) -> NDArray:
    """On all features, since the other rivals see only what the model selected."""
    return _by_another(main, "ridge", workers, n_selected=None, oversample=False)


def by_attention(main: CrossValidation, bags: Bags | None, workers: int) -> NDArray:
    log.info("Training the attention network")
    return _by_another(main, ATTENTION, workers, bags=bags)


def source_choices(sources: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """The columns of each family and table alone, and of the rest without it."""
    slides = [name for name in sources if name in FAMILIES]
    wholes = ({"slides": slides} if slides else {}) | {name: [name] for name in sources if name not in slides}
    choices = {f"{name} alone": [name] for name in sources if len(sources) > 1}
    if len(wholes) > 1 and len(slides) > 1:
        choices["slides alone"] = slides
    for name, dropped in ({name: [name] for name in slides} | wholes).items():
        if (rest := [one for one in sources if one not in dropped]) and rest not in choices.values():
            choices[f"without {name}"] = rest
    return {name: [column for source in chosen for column in sources[source]] for name, chosen in choices.items()}


def by_gene_set(
    main: CrossValidation, data: StudyData, compare: Collection[str], repeats: list[NDArray], workers: int
) -> dict[str, list[NDArray]]:
    """Logistic regression on each set, and on the principal components of all genes, in every repeat."""
    if (logs := data.log_expression) is None or not suits("logistic", main.target):
        return {}
    models = {name: ("logistic", logs[genes]) for name, genes in data.gene_sets.items() if "gene_sets" in compare}
    if "pca" in compare:
        models["PCA (99%)"] = ("pca", logs)
    calls = []
    for (member, values), (place, folds) in itertools.product(models.values(), enumerate(repeats)):
        learner = learner_for(main.target, [member], n_selected=None, clip_sd=None, tune=False)
        calls.append(
            (
                replace(main, learner=learner, features=values.to_numpy(), folds=folds),
                np.unique(folds[data.training | (not place)]),
            )
        )
    results = iter(in_processes(CrossValidation.scores, calls, workers))
    return {name: [next(results) for _ in repeats] for name in models}


def _classified(main: CrossValidation, values: pd.Series) -> pd.DataFrame:
    """A marker, with a threshold that is fitted like the model's."""
    frame, predicted = values.to_frame("score"), np.full(len(values), np.nan)
    for fold in np.unique(main.folds):
        fitted = main.fitted_rows(fold) & values.notna().to_numpy()
        if (
            threshold := main.target[fitted].marker_threshold(values.to_numpy()[fitted], main.learner.sensitivity)
        ) is None:
            return frame
        predicted[main.folds == fold] = values[main.folds == fold] >= threshold
    return frame.assign(predicted=predicted)


def by_marker(main: CrossValidation, markers: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """One that clearly ranks the other way round is also given reversed, or any model would seem to beat it.

    Each fold's direction is chosen without it.
    """
    models = {}
    for name, column in markers.items():
        models[str(name)], values = _classified(main, column), column.to_numpy()
        turned, is_clear = values.copy(), False
        for fold in np.unique(main.folds):
            held, fitted = main.folds == fold, main.fitted_rows(fold) & ~np.isnan(values)
            estimate = main.target[fitted].discrimination(values[fitted], main.groups[fitted])
            is_clear |= estimate.high < main.target.chance
            # A fold that does not reverse it mirrors it about the median, to stay on the others' scale.
            reverses = estimate.value < main.target.chance or not fitted.any()
            turned[held] = -values[held] if reverses else values[held] - 2 * np.median(values[fitted])
        if is_clear:
            models[f"{name} reversed"] = _classified(main, pd.Series(turned, column.index))
    return models


def sites_left_out(main: CrossValidation, sites: NDArray, workers: int) -> NDArray | None:
    """Each training patient's score from a fit on the other sites, less any group that reaches into theirs."""
    placed = (main.folds != NEVER_FITTED) & (sites != "")
    names, sizes = np.unique(sites[placed], return_counts=True)
    if len(names) < 2:
        return None
    calls = []
    for held in (placed & (sites == site) for site in names[sizes >= _SMALLEST_SITE]):
        others = placed & ~np.isin(main.groups, main.groups[held])
        calls.append((replace(main, folds=np.where(held, 0, np.where(others, 1, NEVER_FITTED))), [0]))
    return np.fmax.reduce([main.target.unscored(), *in_processes(CrossValidation.scores, calls, workers)])


def under_permutation(main: CrossValidation, settings: StudySettings, data: StudyData, workers: int) -> NDArray:
    """The out-of-fold discrimination when everything is done again on permuted outcomes."""
    rng, rows, rounds = np.random.default_rng(settings.seed), data.training, []
    for _ in range(settings.permutations):
        target = replace(main.target, values=main.target.values.copy())
        target.values[rows] = permuted(target[rows], main.groups[rows], rng).values
        try:
            rounds.append(replace(main, target=target, folds=make_folds(target, data, settings.folds, settings.seed)))
        except PathomicsError:
            log.warning("A permutation left one class in too few groups, and is not counted.")
    results = zip(rounds, held_out_scores(rounds, workers), strict=True)
    return np.array([one.target.discrimination(scores).value for one, scores in results])
