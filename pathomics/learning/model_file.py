"""The saved model: a zip of JSON and plain arrays, which names no class and holds no library's internals."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from pathomics import __version__
from pathomics.cohort.provenance import Provenance
from pathomics.cohort.table_features import TablePlan
from pathomics.core.errors import PathomicsError
from pathomics.core.files import replacing
from pathomics.core.manifest import require_whole_run
from pathomics.learning import model_format1
from pathomics.learning.domain import ApplicabilityDomain
from pathomics.learning.forms import FORMS, Form
from pathomics.learning.members import MEMBERS
from pathomics.learning.model import Model, StudyRecord, learner_for
from pathomics.omics.counts import BatchCorrection, CountNormaliser, Stabiliser
from pathomics.targets.tasks import TARGETS

FORMAT_VERSION = 2
# The suffix is that of format 1, since users' scripts name this file.
MODEL_FILE = "model.skops"
_DESCRIPTION = "pathomics.json"


def _state(step: BaseEstimator) -> dict[str, Any]:
    """The parameters and fitted values of one of our own transformers, and of those within it."""
    return {name: _state(value) if isinstance(value, BaseEstimator) else value for name, value in vars(step).items()}


def _restored(step: BaseEstimator, state: dict[str, Any]) -> Any:
    vars(step).update({name: value for name, value in state.items() if name in vars(step) or name.endswith("_")})
    return step


def _content(model: Model) -> dict[str, Any]:
    learner, domain = model.estimator, model.domain
    parameters = learner.get_params(deep=False)
    return {
        "format_version": FORMAT_VERSION,
        "pathomics": __version__,
        "target": {"kind": model.target.kind} | vars(model.target),
        "learner": {name: value for name, value in parameters.items() if name not in ("members", "normaliser", "bags")},
        "features": model.feature_names,
        "normaliser": learner.normaliser_ and _state(learner.normaliser_),
        "preparation": _state(learner.preparation_),
        "members": learner.forms_,
        "calibration": learner.calibration_._asdict(),
        "background": model.background,
        "domain": {
            "ranges": np.array(list(domain.ranges.values())),
            "families": domain.families,
            "quality": {name: value for name, value in domain.quality.items() if not np.isnan(value)},
        },
        "slides": model.provenance and asdict(model.provenance),
        "encoding": model.encoding,
        "tables": asdict(model.tables),
        "study": asdict(model.study),
    }


def _form(value: Any, member: str) -> Any:
    """With the forms within it."""
    if isinstance(value, list):
        return [_form(part, member) for part in value]
    if not isinstance(value, dict):
        return value
    if value["form"] not in FORMS and member not in MEMBERS:
        raise PathomicsError(f"The model needs the learner {member}. Set PATHOMICS_PLUGINS to the folder that has it.")
    return FORMS[value["form"]](**{name: _form(part, member) for name, part in value.items() if name != "form"})


def _model(content: dict[str, Any]) -> Model:
    described = content["target"] | {"class_names": tuple(content["target"]["class_names"])}
    target = TARGETS[described.pop("kind")](**described)
    learner = learner_for(target, content["members"], **content["learner"])
    learner.feature_names_in_, learner.n_features_in_ = np.array(content["features"], object), len(content["features"])
    learner.classes_, learner.calibration_ = np.arange(2), target.CALIBRATION(**content["calibration"])
    learner.preparation_ = _restored(learner.unfitted_preparation(0), content["preparation"])
    if state := content["normaliser"]:
        parts = {"correction_": BatchCorrection(), "stabiliser_": Stabiliser()}
        state |= {name: _restored(part, state[name]) for name, part in parts.items()}
        learner.normaliser = learner.normaliser_ = _restored(CountNormaliser(), state)
    learner.forms_ = {name: _form(arrays, name) for name, arrays in content["members"].items()}
    background, domain = content["background"], content["domain"]
    learner.score_prepared(background[:1])  # arrays that do not fit show here, as damage
    ranges = dict(zip(learner.selected_features_, domain["ranges"].tolist(), strict=False))
    return Model(
        learner,
        background,
        target,
        content["slides"] and Provenance(**content["slides"]).migrated(),
        content["encoding"],
        TablePlan(**content["tables"]),
        ApplicabilityDomain(ranges, domain["families"], domain["quality"]),
        StudyRecord.from_dict(content["study"]),
    )


def save_model(model: Model, folder: Path) -> None:
    """The same model gives the same bytes."""
    members: dict[str, bytes] = {}

    def stored(value: np.ndarray | np.generic | Form) -> Any:
        if isinstance(value, Form):
            return {"form": value.kind} | vars(value)
        if isinstance(value, np.generic):
            return value.item()
        np.save(file := io.BytesIO(), np.ascontiguousarray(value), allow_pickle=False)
        members[name := f"{len(members)}.npy"] = file.getvalue()
        return {"$array": name}

    description = json.dumps(_content(model), indent=1, default=stored).encode()
    with replacing(folder / MODEL_FILE) as path, zipfile.ZipFile(path, "w") as archive:
        for name, content in ({_DESCRIPTION: description} | members).items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def load_model(path: str | Path) -> Model:
    """Open a model that `train` wrote, with this release or an earlier one. No code in the file is run.

    Parameters:
        path: the study's folder, or the file itself.

    Example:
        >>> load_model("study").predict(patients).columns.tolist()
        ['score', 'probability', 'predicted']
    """
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    require_whole_run(file)
    if not file.is_file():
        raise PathomicsError(f"There is no model at {file}. Give model= the out= folder of train.")
    try:
        with zipfile.ZipFile(file) as archive:

            def array(name: str) -> NDArray:
                return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

            content = json.loads(
                archive.read(_DESCRIPTION),
                object_hook=lambda node: array(node["$array"]) if isinstance(node.get("$array"), str) else node,
            )
            if (version := content["format_version"]) > FORMAT_VERSION:
                raise PathomicsError(f"{file} has format version {version}, from a newer release. Upgrade pathomics.")
            if version == 1:
                content = model_format1.migrated(content, json.loads(archive.read("schema.json")), array)
        return _model(content)
    except PathomicsError:
        raise
    except (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError) as error:
        raise PathomicsError(
            f"{file} is damaged or was not written by train. Copy it again, or train again."
        ) from error
