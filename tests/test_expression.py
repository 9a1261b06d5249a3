"""Expression tables and gene sets as they come."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathomics import PathomicsError
from pathomics.omics.expression import read_expression, sample_names
from pathomics.omics.gene_sets import read_gene_sets
from pathomics.omics.samples import match_samples

CLEAN = pd.DataFrame({"TP53": [100.0, 7], "CD8A": [0.0, 60]}, ["007", "p-2"])


def read(tmp_path, text, patients=("007", "p-2"), name="table.txt", **options):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    return read_expression(tmp_path / name, list(patients), **options)


@pytest.mark.parametrize(
    "text",
    [
        "gene,007,p-2\nTP53,100,7\nCD8A,0,60\nTotal,100,67\n",
        ",TP53,CD8A\np-2,7,60\n007,100,0\nstranger,1,1\n",
        "X007\tp.2\nTP53\t100\t7\nCD8A\t0\t60\n",
        "Raw counts;;\n\nGene;007_RNA;P-2_RNA\nTp53;100;7\n\nCd8a;0;60\n",
        "# "
        "featureCounts\nGeneid\tChr\tLength\t007\tp-2\nTP53|7157\t17\t900\t100\t7\nCD8A\t2\t80\t0\t60\n?|1\t2\t8\t5\t5\n",
        "gene_id,gene_name,007,p-2\nN_unmapped,,9,9\nENSG1,TP53,60,3\nENSG2,CD8A,0,60\nENSG3,TP53,40,4\n",
        "id,kind,TP53,CD8A,TP53\n007,tumour,60,0,40\np-2,tumour,3,60,4\n",
    ],
)
@pytest.mark.parametrize("name", ["table.txt", "table.tsv.gz"])
def test_every_layout_gives_the_same(tmp_path, text, name):
    expression = read(tmp_path, text, name=name)
    assert expression.scale == "counts"
    pd.testing.assert_frame_equal(expression.values, CLEAN, check_column_type=False)
    np.testing.assert_allclose(expression.logs.loc["007"], [np.log2(1e6 + 1), 0])
    assert 2 <= len(sample_names(tmp_path / name, ["TP53"])) <= 3


@given(st.integers(0, 2**32), st.booleans(), st.sampled_from(",;\t"))
def test_logs_come_back_either_way_round(tmp_path_factory, seed, turned, separator):
    values = pd.DataFrame(np.random.default_rng(seed).normal(3, 4, (3, 4)), ["a", "b", "c"], list("WXYZ"))
    text = (values.T if turned else values).to_csv(sep=separator, decimal="," if separator == ";" else ".")
    np.testing.assert_array_equal(read(tmp_path_factory.mktemp("logs"), text, "abc").logs, values)


def test_the_scale_is_seen_or_given(tmp_path):
    assert read(tmp_path, "g,007\nA,1023.5\nB,3\n").logs["B"].item() == 2
    assert read(tmp_path, "g,007\nA,12.5\nA,3.5\n").logs["A"].item() == 8
    assert read(tmp_path, "g,007\nA,12\nB,3\n", scale="linear").logs["B"].item() == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g,a,b\nTP53,1,2\n", "No sample .* matches"),
        ("g,007,p-2\nTP53,100,x\nA,1,2\n", "row 2, column p-2"),
        ("g,007,007\nTP53,1,2\n", "two samples"),
        ("g,007,p-2\n007,1,2\np-2,1,2\n", "both the rows and the columns"),
        ("g,007,p-2\nTP53,100,\nA,1,2\n", "some are missing"),
        ("007,g,p-2\n1,TP53,2\n", "genes' names first"),
        ("", "two or more columns"),
    ],
)
def test_what_is_refused(tmp_path, text, message):
    with pytest.raises(PathomicsError, match=message):
        read(tmp_path, text)


def test_tcga_barcodes_give_one_tumour_sample():
    samples = ["TCGA-AA-0001-11A", "TCGA-AA-0001-06A", "TCGA.AA.0001.01A.11R", "TCGA-AA-0002-11A", "TCGA-AA-0003"]
    patients = ["TCGA-AA-0001", "TCGA-AA-0002", "TCGA-AA-0003-01Z-00-DX1"]
    assert match_samples(samples, patients).places == {patients[0]: 2, patients[2]: 4}


def test_similar_ids_are_not_guessed_at():
    assert match_samples(["a_T", "a_N", "b_T"], ["a", "b"]).places == {}
    assert match_samples(["a_1", "b_1"], ["a", "b"]).places == {}
    assert match_samples(["p_1", "p-1"], ["p-1", "p_1"]).places == {"p-1": 1, "p_1": 0}
    with pytest.raises(PathomicsError, match="could belong to"):
        match_samples(["p.1"], ["p-1", "p_1"])


def test_gene_sets(tmp_path):
    (path := tmp_path / "sets.gmt").write_text("one\t\tcd8a \tTP53\tCD8A\t\t\r\n\r\ntwo\tabout\tA\r\n", "utf-16")
    assert read_gene_sets(path) == {"one": ["CD8A", "TP53"], "two": ["A"]}
    for text, message in (("one,,A,B", "line 1 is not a gene set"), ("a\t\tA\na\t\tB", "line 2"), ("", "no gene set")):
        path.write_text(text)
        with pytest.raises(PathomicsError, match=message):
            read_gene_sets(path)
