"""The shared data sets as cohort tables, with the arguments that `train` takes for each."""

from pathlib import Path

import numpy as np
import pandas as pd

from scripts.support.places import DATA


def chowell(folder: Path) -> list[str]:
    """Immunotherapy patients: trained on Chowell_train, validated on Chowell_test and MSK1."""
    sheets = []
    for name in ("Chowell_train", "Chowell_test", "MSK1"):
        sheet = pd.read_csv(DATA / "tables/loris" / f"{name}.csv")
        # The sheets use the same sample ids for different people.
        patients = name + "-" + sheet["SAMPLE_ID"].astype(str)
        sheets.append(sheet.assign(patient=patients, cohort="train" if name == "Chowell_train" else name))
    pd.concat(sheets).to_csv(path := folder / "chowell.csv", index=False)
    columns = "TMB,Systemic_therapy_history,Albumin,NLR,Age,CancerType"
    return [f"cohort={path}", f"table={path}", f"table_columns=[{columns}]"]


#: What the worked example adds to `chowell`.
CHOWELL_STUDY = [
    "markers=[TMB]",
    "endpoints={PFS:[PFS_Months,PFS_Event],OS:[OS_Months,OS_Event]}",
    "covariates=[Age,Sex,Drug]",
    "categorical=[Sex,Drug]",
]


def _stomach(folder: Path, outcomes: pd.DataFrame) -> list[str]:
    outcomes.to_csv(path := folder / "stad.csv", index=False)
    features = DATA / "tables/hif_tcga/stad.hifs.csv.gz"
    return [f"cohort={path}", f"table={features}", "table_columns=[*_HE*]", "columns.patient=bcr_patient_barcode"]


def _stomach_subtypes(folder: Path) -> list[str]:
    clinical = pd.read_csv(DATA / "tables/tcga_stad/cbioportal_pancan_2018_clinical_data.tsv", sep="\t")
    return [*_stomach(folder, clinical.rename(columns={"Patient ID": "bcr_patient_barcode"})), "label=Subtype"]


def msi(folder: Path) -> list[str]:
    """Microsatellite instability in TCGA's stomach cancers, from 607 H&E features."""
    return [*_stomach_subtypes(folder), "positive=[STAD_MSI]"]


def subtypes(folder: Path) -> list[str]:
    """Their four molecular subtypes."""
    return [*_stomach_subtypes(folder), "task=multiclass", "classes=[STAD_CIN,STAD_EBV,STAD_GS,STAD_MSI]"]


def cd8(folder: Path) -> list[str]:
    """Their expression signature of CD8 T cells."""
    immune = pd.read_csv(DATA / "tables/hif_tcga/stad.pan.immune.joined.csv.gz")[["bcr_patient_barcode", "CD8 T cells"]]
    return [*_stomach(folder, immune.drop_duplicates()), "task=regression", "label=CD8 T cells"]


def noise(folder: Path, patients: int = 130, seed: int = 0, signal: float = 0.0) -> list[str]:
    """2,573 features of pure noise, or with `signal` standard deviations between the classes in ten of them."""
    rng = np.random.default_rng(seed)
    names, labels = [f"p{number:03d}" for number in range(patients)], (np.arange(patients) % 5 < 2).astype(int)
    values = rng.standard_normal((patients, 2573))
    values[:, :10] += signal * labels[:, None]
    pd.DataFrame({"patient": names, "response": labels}).to_csv(folder / "labels.csv", index=False)
    pd.DataFrame(values, pd.Index(names, name="patient")).add_prefix("f").to_csv(folder / "noise.csv")
    return [f"cohort={folder / 'labels.csv'}", f"table={folder / 'noise.csv'}"]


def glas(folder: Path) -> Path:
    """Benign against malignant colon: each image is a patient, and its donor the group."""
    images = pd.read_csv(DATA / "glas/labels.csv")
    columns = {
        "patient": [Path(file).stem for file in images["file"]],
        "slide": [DATA / "glas" / file for file in images["file"]],
        "mpp": 0.62,
        "group": images["patient_id"],
        "response": (images["label"] == "malignant").astype(int),
    }
    pd.DataFrame(columns).to_csv(path := folder / "glas.csv", index=False)
    return path


def kim(folder: Path) -> list[str]:
    """Counts of 45 gastric patients on pembrolizumab."""
    tables = DATA / "tables/kim2018_gastric"
    return [f"cohort={tables / 'clinical_joined.csv'}", f"expression={tables / 'counts.txt.gz'}"]


def stomach_survival(folder: Path) -> list[str]:
    """Overall survival in TCGA's stomach cancers, in days, from 607 H&E features."""
    table = DATA / "tables/hif_tcga/stad.hifs.csv.gz"
    outcome = ["endpoints={OS:[os_time,os]}", "horizon=365", "columns.patient=bcr_patient_barcode"]
    return [f"cohort={table}", f"table={table}", "table_columns=[*_HE*]", *outcome]


def simulated_counts(patients: int, genes: list[str], seed: int = 0) -> pd.DataFrame:
    """Negative binomial counts with a row a patient, unequal depths, and no signal."""
    rng = np.random.default_rng(seed)
    means = np.exp(rng.normal(5, 1.5, len(genes)) + rng.normal(0, 0.3, (patients, 1)))
    sizes = 1 / (0.1 + 3 / means.mean(axis=0))
    names = pd.Index([f"p{number:03d}" for number in range(patients)], name="patient")
    return pd.DataFrame(rng.negative_binomial(sizes, sizes / (sizes + means)), names, genes)
