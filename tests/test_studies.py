"""`train` on real tables, and on noise."""

import numpy as np
import pytest

from scripts.support import cohorts
from tests.support import auc_of, run, table


def test_immunotherapy_response_from_clinical_values(data, tmp_path):
    run("train", *cohorts.chowell(tmp_path), *cohorts.CHOWELL_STUDY, f"out={tmp_path}")
    tests = table(tmp_path / "comparisons.csv").set_index(["other", "cohort"])
    assert (tests.loc["TMB", "low"] > 0).all()
    cox = table(tmp_path / "cox.csv").query("term == 'ensemble'")
    assert len(cox) == 5 * 2 * 2  # sets of patients, endpoints and analyses
    assert (cox["high"] < 1).all()
    assert auc_of(tmp_path, "Chowell_test") >= 0.73
    predictions, shap = (table(tmp_path / name).set_index("patient") for name in ("predictions.csv", "shap.csv"))
    assert predictions["cohort"].value_counts().to_dict() == {"train": 964, "Chowell_test": 515, "MSK1": 453}
    validation = predictions["cohort"] != "train"
    np.testing.assert_allclose(shap.sum(axis=1)[validation], predictions["score"][validation], atol=1e-6, rtol=0)


@pytest.mark.verify
def test_msi_from_h_and_e_features_and_the_pathways_that_go_with_it(data, tmp_path):
    result = run("train", *cohorts.msi(tmp_path), f"out={tmp_path}")
    assert "607 features" in result.stderr
    assert auc_of(tmp_path) >= 0.76
    expression = data / "tables/tcga_stad/xena_expression_survpath.csv.gz"
    sets = data / "tables/genesets/h.all.v7.0.symbols.gmt"
    run(
        "genomics",
        f"predictions={tmp_path}/predictions.csv",
        f"expression={expression}",
        f"gene_sets={sets}",
        f"out={tmp_path}/genes",
    )
    # MSI stomach cancers have raised mitotic pathways (TCGA 2014), and the mesenchymal ones are microsatellite stable.
    scores = table(tmp_path / "genes/gsea.csv").set_index("gene_set")["nes"]
    assert scores["HALLMARK_G2M_CHECKPOINT"] > 1 > -1 > scores["HALLMARK_EPITHELIAL_MESENCHYMAL_TRANSITION"]


@pytest.mark.verify
def test_stomach_subtypes_and_an_immune_signature(data, tmp_path):
    def found(name, *arguments):
        run("train", *arguments, f"out={tmp_path / name}")
        rows = table(tmp_path / name / "metrics.csv").query("cohort == 'train'")
        print("", rows := rows[rows["model"] == rows["model"].iloc[0]].set_index("metric").round(3), sep="\n")
        return rows

    # From scikit-learn's ridge, with each subtype against the rest.
    expected = {"auc:STAD_MSI": 0.79, "auc:STAD_EBV": 0.85, "auc:STAD_GS": 0.85, "auc:STAD_CIN": 0.76}
    for learner in ("ensemble", "ridge"):
        values = found(learner, *cohorts.subtypes(tmp_path), f"learner={learner}")["value"]
        assert values[list(expected)].to_dict() == pytest.approx(expected, abs=0.05)
    assert found("cd8", *cohorts.cd8(tmp_path))["low"]["r2"] > 0


@pytest.mark.verify
def test_pure_noise_scores_as_chance(tmp_path):
    run("train", *cohorts.noise(tmp_path), f"out={tmp_path}")
    # Under chance, the AUC of 52 against 78 has a standard deviation of 0.052.
    assert abs(auc_of(tmp_path) - 0.5) < 0.15
    assert auc_of(tmp_path, "train (apparent)") > 0.85
