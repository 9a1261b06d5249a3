"""The saved model: the fitted ensemble and all that is needed to make its features again. It is not a pickle."""

import io
import itertools
import json
import warnings
import zipfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import InconsistentVersionWarning

from pathomics import __version__
from pathomics.cohort.labels import Classes, is_response
from pathomics.cohort.slide_features import Recipe
from pathomics.cohort.subjects import RISK_CLASSES
from pathomics.cohort.table_features import Encoding, TablePlan
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.files import replacing
from pathomics.core.manifest import require_whole_run
from pathomics.features.meanings import describe_feature
from pathomics.learning.familiar import Familiar
from pathomics.learning.learner import Learner
from pathomics.learning.risk import RiskModel

FORMAT_VERSION = 1
MODEL_FILE = "model.skops"
_DESCRIPTION = "pathomics.json"
# Saved models name these classes, so moving one needs a migration.
_TRUSTED = [
    "pathomics.learning.ensemble.Ensemble",
    "pathomics.learning.lasso_cox.LassoCox",
    "pathomics.learning.risk.RiskModel",
    "pathomics.learning.survival_forest.SurvivalForest",
    "pathomics.omics.counts.BatchCorrection",
    "pathomics.omics.counts.CountNormaliser",
    "pathomics.omics.counts.Stabiliser",
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn._loss.link.Interval",
    "sklearn._loss.link.LogitLink",
    "sklearn._loss.loss.HalfBinomialLoss",
    "pathomics.learning.members.Margin",
    "pathomics.learning.neighbours.NearestNeighbours",
    "pathomics.learning.preparation.Preparation",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "numpy.dtype",
]


@dataclass(frozen=True)
class StudyRecord:
    """What a model keeps of its study. `marks` are digests by which a training patient is recognised."""

    classes: Classes | None = None
    endpoints: dict[str, list[str]] = field(default_factory=dict)
    performance: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)

    @classmethod
    def from_dict(cls, values: dict) -> "StudyRecord":
        own = values.get("classes")
        return replace(cls(**values), classes=own and Classes(tuple(own["names"]), own["words"]))


@dataclass(frozen=True)
class Model:
    """`recipe` is None without slide features, and `encoding` empty without a table's. SHAP uses `background`."""

    estimator: Learner
    background: NDArray
    label: str
    recipe: Recipe | None
    encoding: Encoding
    tables: TablePlan = field(default_factory=TablePlan)
    familiar: Familiar = field(default_factory=Familiar)
    study: StudyRecord = field(default_factory=StudyRecord)

    @property
    def usual_values(self) -> dict[str, float]:
        """The selected features' training means."""
        return dict(zip(self.estimator.selected_features_, self.estimator.preparation_.mean_.tolist(), strict=True))

    @property
    def usual_slide_values(self) -> dict[str, float]:
        prefixes = tuple(f"{family}-" for family in (self.recipe.families if self.recipe else ()))
        return {name: value for name, value in self.usual_values.items() if name.startswith(prefixes)}

    @property
    def event(self) -> str:
        """What the probability is of."""
        if isinstance(self.estimator, RiskModel):
            return f"an event of {self.label} by {self.estimator.horizon:g}"
        return "response" if self.classes[1] == "responder" else self.classes[1]

    @property
    def classes(self) -> tuple[str, str]:
        if isinstance(self.estimator, RiskModel):
            return RISK_CLASSES
        usual = (
            ("non-responder", "responder")
            if is_response(self.label)
            else (f"{self.label} negative", f"{self.label} positive")
        )
        return self.study.classes.names if self.study.classes else usual

    @property
    def predicted_classes(self) -> tuple[str, str]:
        return f"predicted {self.classes[0]}", f"predicted {self.classes[1]}"

    @property
    def cut_off(self) -> float:
        """The probability at the threshold."""
        return float(
            self.estimator.calibration.predictions([self.estimator.threshold_], pd.Index([0]))["probability"][0]
        )

    def describe(self, feature: str) -> str:
        return describe_feature(feature, self.recipe.settings) if self.recipe else ""

    @property
    def feature_names(self) -> list[str]:
        return list(self.estimator.feature_names_in_)

    def ordered(self, features: pd.DataFrame) -> pd.DataFrame:
        if absent := [name for name in self.feature_names if name not in features.columns]:
            raise PathomicsError(f"The model needs features that are not given: {listing(absent, 4)}. Add them.")
        return features[self.feature_names]

    def predict(self, features: pd.DataFrame) -> pd.DataFrame:
        """Score, probability and class for rows that have the model's features as columns, in any order."""
        return self.estimator.calibration.predictions(
            self.estimator.predict_score(self.ordered(features)), features.index
        )

    def save(self, folder: Path) -> None:
        import skops.io  # it imports torch, which no worker process should wait for

        description = {
            "format_version": FORMAT_VERSION,
            "pathomics": __version__,
            "label": self.label,
            "recipe": self.recipe and asdict(self.recipe),
            "encoding": self.encoding,
            "study": asdict(self.study),
        }
        if self.tables != TablePlan():
            description["tables"] = asdict(self.tables)
        members = _repeatable(
            skops.io.dumps(
                {"estimator": self.estimator, "background": self.background, "familiar": vars(self.familiar)}
            )
        )
        with replacing(folder / MODEL_FILE) as path, zipfile.ZipFile(path, "w") as archive:
            for name, content in (members | {_DESCRIPTION: json.dumps(description, indent=1).encode()}).items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _repeatable(dump: bytes) -> dict[str, bytes]:
    """The members of skops' archive, numbered in order. Its own names are memory addresses, which differ by run."""
    members: dict[str, bytes] = {}
    numbers = itertools.count(1)
    with zipfile.ZipFile(io.BytesIO(dump)) as archive:

        def renumbered(node: dict) -> dict:
            if "__id__" in node:
                node["__id__"] = next(numbers)
                if "file" in node:
                    members[name := f"{node['__id__']}{Path(node['file']).suffix}"] = archive.read(node["file"])
                    node["file"] = name
            return node

        schema = json.loads(archive.read("schema.json"), object_hook=renumbered)
    return members | {"schema.json": json.dumps(schema).encode()}


def load_model(path: str | Path) -> Model:
    """Open the model that `train` wrote, from its output folder or the file itself."""
    import skops.io
    from skops.io.exceptions import UntrustedTypesFoundException

    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    require_whole_run(file)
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
    recipe = description["recipe"] and Recipe(**description["recipe"]).migrated()
    tables, familiar = TablePlan(**description.get("tables", {})), Familiar(**parts.get("familiar", {}))
    label, study = description["label"], StudyRecord.from_dict(description.get("study", {}))
    return Model(
        parts["estimator"], parts["background"], label, recipe, description["encoding"], tables, familiar, study
    )
