import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pathomics import PathomicsError, api
from pathomics.omics.association import spearman
from pathomics.omics.counts import BatchCorrection, CountNormaliser, Stabiliser
from pathomics.omics.enrichment import gsea, over_representation
from scripts.support.cohorts import simulated_counts

pytestmark = pytest.mark.usefixtures("no_figures")
GENES = [f"G{number}" for number in range(300)]
SETS = {"raised": GENES[:20], "lowered": GENES[20:40], "idle": GENES[40:60]}


def genomics(folder, predicted, expression, sets=SETS, **settings):
    scores = predicted + np.linspace(0, 0.1, len(predicted))
    pd.DataFrame({"predicted": predicted, "score": scores}).to_csv(folder / "predictions.csv", index_label="patient")
    (folder / "sets.gmt").write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in sets.items()))
    if isinstance(expression, pd.DataFrame):
        expression.to_csv(folder / "expression.csv")
        expression = folder / "expression.csv"
    settings = {"permutations": 200, "threads": 1} | settings
    return api.genomics(
        folder / "predictions.csv", expression=expression, gene_sets=folder / "sets.gmt", out=folder / "out", **settings
    )


def planted():
    counts = simulated_counts(40, GENES)
    predicted = pd.Series(np.arange(40) % 2, counts.index)
    counts.loc[predicted == 1, SETS["raised"]] *= 4
    counts.loc[predicted == 0, SETS["lowered"]] *= 4
    return predicted, counts


@pytest.mark.parametrize("logged", [False, True])
def test_planted_genes_and_pathways_are_found(tmp_path, logged):
    predicted, counts = planted()
    pd.DataFrame({"follows": counts[SETS["idle"]].div(counts.sum(axis=1), axis=0).rank().sum(axis=1)}).to_csv(
        tmp_path / "feature_values.csv"
    )
    result = genomics(tmp_path, predicted, np.log2(1e6 * counts.T / counts.sum(axis=1) + 1) if logged else counts)
    genes = result.tables["differential_expression"].set_index("gene")
    changes = {name: genes["log2_fold_change"].reindex(own).median() for name, own in SETS.items()}
    assert (changes["raised"] - changes["idle"], changes["lowered"] - changes["idle"]) == pytest.approx(
        (2, -2), abs=0.2
    )
    assert (genes["q"].reindex(GENES[:40]) < 0.05).mean() > 0.9  # a few are hardly expressed
    assert result.tables["gsea"]["gene_set"].tolist() == ["raised", "idle", "lowered"]
    assert result.tables["gsea"]["p"][0] == 1 / 200
    assert [
        result.tables.rows("over_representation", direction=side)["gene_set"].iloc[0] for side in ("up", "down")
    ] == [
        "raised",
        "lowered",
    ]
    assert result.tables["feature_pathways"].sort_values("p")["gene_set"].iloc[0] == "idle"
    assert ("DESeq2" in result.report.methods[0]) != logged


def test_permuting_patients_is_not_fooled_by_correlated_genes():
    rng = np.random.default_rng(0)
    logs = pd.DataFrame(rng.normal(8, 1, (60, 1000)) + 2 * rng.standard_normal((60, 40)).repeat(25, axis=1)).add_prefix(
        "G"
    )
    sets = {f"s{number}": list(logs.columns[25 * number : 25 * number + 25]) for number in range(40)}
    results = {
        way: gsea(logs, np.arange(60) % 2 == 1, sets, permute=way, permutations=200, seed=0, workers=1)
        for way in ("patients", "genes")
    }
    assert (results["patients"].table["p"] < 0.05).mean() < 0.15 < 0.5 < (results["genes"].table["p"] < 0.05).mean()
    best = results["patients"].table.iloc[0]
    assert results["patients"].running_score(sets[best["gene_set"]])[0].max() == pytest.approx(best["es"])


def test_the_tests_equal_scipys():
    values = pd.DataFrame(np.random.default_rng(0).integers(5, size=(30, 3)))
    assert spearman(values[[1, 2]], values[0]).loc[2].tolist() == pytest.approx(
        tuple(stats.spearmanr(values[0], values[2]))
    )
    fisher = stats.fisher_exact([[5, 15], [25, 255]], "greater").pvalue
    assert over_representation(GENES[15:45], 300, SETS)["p"][0] == pytest.approx(fisher)


def test_estimate_equals_r(data, tmp_path):
    folder = data / "reference/estimate_ov"
    expected = pd.DataFrame(
        json.loads((folder / "expected.json").read_text())["results"]["scores"]["scores"]
    ).set_index("sample")
    sets = {"some": pd.read_csv(folder / "input.csv.gz")["gene"][:30]}
    predicted = pd.Series(np.arange(10) % 2, expected.index)
    result = genomics(
        tmp_path,
        predicted,
        folder / "input.csv.gz",
        sets,
        estimate=data / "tables/estimate/SI_geneset.gmt",
        permutations=10,
    )
    np.testing.assert_allclose(
        result.tables["estimate"][["stromal", "immune", "estimate", "purity"]], expected, atol=1e-6, rtol=0
    )
    assert "Affymetrix" in " ".join(result.report.cautions)


def test_too_few_matches_and_a_missing_extra_are_refused(tmp_path, monkeypatch):
    predicted, counts = planted()
    with pytest.raises(PathomicsError, match="Only 9 of the 40 patients"):
        genomics(tmp_path, predicted, counts[:9])
    with pytest.raises(PathomicsError, match=r"Only 0 genes .* match"):
        genomics(tmp_path, predicted, counts.add_prefix("ENS"))
    monkeypatch.setitem(sys.modules, "gseapy", None)
    with pytest.raises(PathomicsError, match=r"pip install '\.\[omics\]'"):
        genomics(tmp_path, predicted, counts)


@pytest.fixture
def pasilla(data):
    return lambda name: pd.read_csv(data / f"reference/counts_pasilla/{name}.csv.gz", index_col=0).T.to_numpy(float)


def test_the_vst_equals_deseq2(data, pasilla):
    fitted = Stabiliser().fit(counts := pasilla("counts"))
    results = json.loads((data / "reference/counts_pasilla/expected.json").read_text())["results"]
    np.testing.assert_allclose(
        fitted.size_factors(counts).ravel(), list(results["size_factors"]["size_factors"].values())
    )
    # PyDESeq2's optimiser and DESeq2's give dispersion trends that differ by a percent.
    np.testing.assert_allclose(fitted.transform(counts), pasilla("vst_blind_TRUE"), atol=0.02)


def test_batch_correction_equals_combat_seq(data, pasilla):
    counts = pasilla("counts")
    batches = pd.factorize(pd.read_csv(data / "reference/counts_pasilla/samples.csv")["batch"])[0]
    errors = BatchCorrection().fit(counts, batches, np.arange(counts.shape[1])).transform(counts, batches) - pasilla(
        "combat_seq_nogroup"
    )
    assert np.abs(errors).max() <= 1
    assert (errors != 0).mean() < 0.001


def test_new_patients_are_corrected_each_by_themselves():
    counts, batches = simulated_counts(80, GENES).to_numpy(float, copy=True), np.arange(80) % 2
    counts[batches == 1, :50] *= 4
    features = np.column_stack([counts, batches])
    normaliser = CountNormaliser().fit(features[:50])
    new = normaliser.transform(features[50:])
    assert abs((new[1::2] - new[::2])[:, :50].mean()) < 0.1  # 2 before
    np.testing.assert_array_equal(normaliser.transform(features[53:54]), new[3:4])
