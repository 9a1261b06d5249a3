"""The saved model: the fitted ensemble and all that is needed to make its features again. It is not a pickle."""

import json
import warnings
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd
import skops.io
from numpy.typing import NDArray
from sklearn.exceptions import InconsistentVersionWarning
from skops.io.exceptions import UntrustedTypesFoundException

from pathomics import __version__
from pathomics.cohort.slide_features import Recipe
from pathomics.cohort.table_features import Encoding
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.files import replacing
from pathomics.learning.ensemble import Ensemble
from pathomics.learning.validation import predictions_of

FORMAT_VERSION = 1
MODEL_FILE = "model.skops"
_DESCRIPTION = "pathomics.json"
# Saved models name these classes, so moving one needs a migration.
_TRUSTED = [
    "pathomics.learning.ensemble.Ensemble",
    "pathomics.learning.neighbours.NearestNeighbours",
    "pathomics.learning.preparation.Preparation",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "numpy.dtype",
]


@dataclass(frozen=True)
class Model:
    """`recipe` is None without slide features, and `encoding` empty without a table's. SHAP uses `background`."""

    estimator: Ensemble
    background: NDArray
    label: str
    recipe: Recipe | None
    encoding: Encoding

    @property
    def feature_names(self) -> list[str]:
        return list(self.estimator.feature_names_in_)

    def ordered(self, features: pd.DataFrame) -> pd.DataFrame:
        if absent := [name for name in self.feature_names if name not in features.columns]:
            raise PathomicsError(f"The model needs features that are not given: {listing(absent, 4)}. Add them.")
        return features[self.feature_names]

    def predict(self, features: pd.DataFrame) -> pd.DataFrame:
        """Score, probability and class for rows that have the model's features as columns, in any order."""
        return predictions_of(self.estimator, self.ordered(features))

    def save(self, folder: Path) -> None:
        description = {
            "format_version": FORMAT_VERSION,
            "pathomics": __version__,
            "label": self.label,
            "recipe": self.recipe and asdict(self.recipe),
            "encoding": self.encoding,
        }
        with replacing(folder / MODEL_FILE) as path:
            skops.io.dump(
                {"estimator": self.estimator, "background": self.background}, path, compression=zipfile.ZIP_DEFLATED
            )
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr(_DESCRIPTION, json.dumps(description, indent=1))


def load_model(path: str | Path) -> Model:
    """Open the model that `train` wrote, from its output folder or the file itself."""
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise PathomicsError(f"There is no model at {file}. Give model= the out= folder of train.")
    try:
        with zipfile.ZipFile(file) as archive:
            description = json.loads(archive.read(_DESCRIPTION))
        if description["format_version"] > FORMAT_VERSION:
            raise PathomicsError(
                f"{file} has format version {description['format_version']}, from a newer release. Upgrade pathomics."
            )
        with warnings.catch_warnings(action="once", category=InconsistentVersionWarning):
            parts = skops.io.load(file, trusted=_TRUSTED)
    except UntrustedTypesFoundException as error:
        raise PathomicsError(
            f"{file} holds objects that pathomics never saves, so it was not loaded: {error}"
        ) from error
    except (zipfile.BadZipFile, KeyError, json.JSONDecodeError) as error:
        raise PathomicsError(
            f"{file} is damaged or was not written by train. Copy it again, or train again."
        ) from error
    recipe = description["recipe"] and Recipe(**description["recipe"])
    return Model(parts["estimator"], parts["background"], description["label"], recipe, description["encoding"])
