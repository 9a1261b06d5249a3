import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from pathomics import load_features, load_model
from scripts.support.networks import encode_maps
from scripts.support.slides import write_slide
from tests.support import auc_of, extract, run, table


def test_the_demo_says_it_is_synthetic_and_finds_the_planted_difference(demo):
    assert "SYNTHETIC" in (demo / "console.txt").read_text()
    assert auc_of(demo / "study") > 0.8
    prediction = table(demo / "prediction/predictions.csv").iloc[0]
    assert (prediction["patient"], prediction["predicted"]) == ("synthetic-responder", 1)
    assert table(demo / "prediction/shap.csv").iloc[0, 1:].sum() == pytest.approx(prediction["score"], abs=1e-6)
    for figure in (
        "study/figures/shap_beeswarm",
        "study/figures/shap_bar",
        "prediction/figures/waterfall_synthetic-responder",
    ):
        assert (demo / f"{figure}.png").stat().st_size > 10_000


def test_the_studys_tables_agree_with_each_other(demo):
    predictions, shap, folds = (
        table(demo / "study" / f"{name}.csv").set_index("patient") for name in ("predictions", "shap", "folds")
    )
    training = predictions[predictions["cohort"] == "train"]
    assert folds.index.tolist() == training.index.tolist()
    assert auc_of(demo / "study") == pytest.approx(roc_auc_score(training["response"], training["score"]))
    with load_features(demo / "features/synthetic-00.h5") as slide:
        final = load_model(demo / "study").predict(slide.summary.to_frame().T)["score"].iloc[0]
    assert shap.loc["synthetic-00"].sum() == pytest.approx(final, abs=1e-6)
    assert training.loc["synthetic-00", "score"] != final


def test_predict_gives_the_same_from_slides_and_features_as_train(demo, tmp_path):
    run("predict", f"model={demo}/study", f"slide={demo}/slides/synthetic-15.png", f"out={tmp_path}/slide")
    run(
        "predict",
        f"model={demo}/study",
        f"features={demo}/features",
        "patients=[synthetic-15]",
        f"out={tmp_path}/features",
    )
    for name in ("predictions.csv", "shap.csv"):
        rows = [
            table(folder / name).set_index("patient").loc["synthetic-15"]
            for folder in (demo / "study", tmp_path / "slide", tmp_path / "features")
        ]
        rows = [
            row.drop(["cohort", "response", "outside_training", "why_outside"], errors="ignore").astype(float)
            for row in rows
        ]
        np.testing.assert_allclose(rows[1:], [rows[0]] * 2, atol=1e-12)


def test_predict_refuses_other_settings_and_protects_the_study(demo, tmp_path):
    extract(demo / "slides/synthetic-00.png", tmp_path / "other", finder="lite", tissue={"saturation": 20}).close()
    model = f"model={demo}/study"
    assert (
        "tissue.saturation 20 against 8"
        in run("predict", model, f"features={tmp_path}/other", f"out={tmp_path}", fails=True).stderr
    )
    assert (
        "which predict did not write"
        in run("predict", model, f"features={demo}/features", f"out={demo}/study", fails=True).stderr
    )


def test_a_patient_without_tumour_nuclei_is_listed_unless_imputation_is_asked_for(demo, tmp_path):
    slide = write_slide(tmp_path / "empty.svs", encode_maps(np.zeros((300, 300), int), 1))
    arguments = (f"model={demo}/study", f"slide={slide}", f"out={tmp_path}")
    assert "fewer than min_tumour_nuclei=20" in run("predict", *arguments, fails=True).stderr
    assert table(tmp_path / "left_out.csv")["patient"].tolist() == ["empty"]
    run("predict", *arguments, "min_tumour_nuclei=0")
    assert 0 < table(tmp_path / "predictions.csv")["probability"].iloc[0] < 1


def test_tables_sweeps_and_users_text(tmp_path):
    rng = np.random.default_rng(0)
    rows = "".join(f"=p{n}$x$,{n % 2},{n % 2 + rng.normal():.3f},{'ab'[n % 3 > 0]}\n" for n in range(30))
    (tmp_path / "my (1), ü.csv").write_text(f"patient,response,$cost_$ (€),kind\n{rows}")
    inputs = ("cohort=my (1), ü.csv", "table=my (1), ü.csv", "table_columns=[$cost_$ (€),kind]")
    run("train", *inputs, "-m", "learner=lasso,knn", "out=sweep", "threads=1", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my (1), ü.csv", "sweep"]
    assert set(table(tmp_path / "sweep/learner=knn/metrics.csv")["model"]) == {"knn", "logistic", "svm", "ridge"}
    aucs = {f"learner={name}": auc_of(tmp_path / f"sweep/learner={name}", model=name) for name in ("lasso", "knn")}
    ranking = table(tmp_path / "sweep/ranking.csv")
    assert list(zip(ranking["run"], ranking["auc"], strict=True)) == sorted(aucs.items(), key=lambda run: -run[1])
    assert "$cost_$ (€)" in (tmp_path / "sweep/learner=knn/figures/shap_bar.svg").read_text()
    run("predict", "model=sweep/learner=lasso", inputs[1], "patients=[=p1$x$]", "out=new", cwd=tmp_path)
    predictions = table(tmp_path / "new/predictions.csv")
    assert predictions["patient"].tolist() == [f"'=p{n}$x$" for n in range(30)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["extract"], "slide="),
        (["extract", "slide=none*.svs"], "matches no slide"),
        (["extract", "slide=a.png", "nucleus=lite"], "Did you mean nuclei=?"),
        (["extract", "slide=a.png", "nuclei=cellpose"], "lite"),
        (["extract", "slide=a.png", "mpp=small"], "mpp"),
        (["extract", "slide=a.png", "families=[pXYZ]"], "pNUC"),
        (["extract", "slide=a.png", "tissue.median_px=4"], "tissue.median_px"),
        (["extract", "slide=a.png", "out=a.png"], "a.png"),
        (["extract", "slide=a.png"], "mpp="),
        (["extract", "slide=a.png", "mpp=0.25", "nuclei.weights=none.pth"], "none.pth does not exist"),
        (["extract", "a.png"], "key=value"),
        (["train"], "cohort="),
        (["predict", "model=."], "no model"),
    ],
)
def test_a_mistake_gives_a_message(tmp_path, arguments, message):
    Image.new("RGB", (300, 300), "pink").save(tmp_path / "a.png")
    assert message in run(*arguments, fails=True, cwd=tmp_path).stderr


@pytest.mark.parametrize("name", ["extract", "train", "predict", "evaluate", "genomics", "export", "doctor", "demo"])
@pytest.mark.parametrize("argument", ["--help", "mistyped=1"])
def test_help_and_typing_errors_answer_without_heavy_imports(tmp_path, name, argument):
    arguments = [sys.executable, "-X", "importtime", "-m", "pathomics", name, argument]
    result = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert "out: " in result.stdout or "mistyped= is not a setting" in result.stderr
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not imported & {"torch", "numba", "sklearn", "pandas"}
    assert not list(tmp_path.iterdir())


def test_the_demo_never_writes_over_other_work(demo, tmp_path):
    shutil.copy(demo / "cohort.csv", tmp_path)
    assert "not the demo's" in run("demo", f"out={tmp_path}", fails=True).stderr
