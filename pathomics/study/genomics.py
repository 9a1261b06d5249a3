"""`genomics`: predictions and expression to the molecular validation."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pathomics.analysis.molecular import Coverage, add_differences, add_estimate, feature_pathways, gene_correlations
from pathomics.analysis.tables import Tables
from pathomics.cohort.labels import LabelRules
from pathomics.cohort.patients import LeftOut, left_out_table, read_joined_table
from pathomics.cohort.table_features import FeatureTable
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.extras import optional
from pathomics.core.threads import default_threads
from pathomics.omics import association, enrichment
from pathomics.omics.estimate import read_common_genes, read_signatures
from pathomics.omics.expression import LOG_SCALES, Expression, read_expression
from pathomics.omics.gene_sets import GeneSets, measured_in, read_gene_sets
from pathomics.report.document import Report
from pathomics.report.sections.methods import software
from pathomics.report.sections.molecular import (
    add_correlations,
    add_differential_expression,
    add_gsea,
    add_image_features,
    add_purity,
)
from pathomics.study.results import Result
from pathomics.study.settings import GenomicsSettings
from pathomics.tables.table import folded

log = logging.getLogger(__name__)
_LEAST_PATIENTS, _LEAST_IN_CLASS, _LEAST_COUNT = 10, 3, 10
# With fewer in a class there are too few distinct permutations, by GSEA's own guide.
_LEAST_TO_PERMUTE = 7


def _read_predictions(path: Path, settings: GenomicsSettings) -> pd.DataFrame:
    table, names, _ = read_joined_table(path, settings.columns)
    if table.find("low") or any(column.startswith("probability_") for column in table.columns):
        raise PathomicsError(f"genomics compares two classes, which {path} does not have. Train with task=binary.")
    predicted, _ = LabelRules().read(table, table.require("predicted", "Give the predictions.csv of train or predict."))
    score = table.find("score") or table.find("probability")
    frame = pd.DataFrame(
        {"predicted": predicted, "score": table.numbers(score) if score else predicted}, names, dtype=float
    )
    if frame.index.has_duplicates:
        raise PathomicsError(
            f"{path} has several rows for {listing(frame.index[frame.index.duplicated()])}. Keep one a patient."
        )
    if settings.cohorts:
        cohorts = table.columns[table.require(settings.columns.cohort, "Leave cohorts= out.")]
        if absent := [name for name in settings.cohorts if folded(name) not in set(map(folded, cohorts))]:
            raise PathomicsError(f"{path} has no cohort {listing(absent)}; it has {listing(sorted(set(cohorts)))}.")
        frame = frame[[folded(name) in map(folded, settings.cohorts) for name in cohorts]]
    return frame.sort_index()


def _matched(predictions: pd.DataFrame, expression: Expression, tables: Tables) -> pd.DataFrame:
    reasons = dict.fromkeys(predictions.index.difference(expression.values.index), "no expression sample")
    reasons |= dict.fromkeys(predictions.index[predictions["predicted"].isna()], "no prediction")
    tables.add("left_out", left_out_table(LeftOut(name, "", why) for name, why in reasons.items()))
    kept = predictions.drop(list(reasons))
    smaller = int(min(kept["predicted"].sum(), (1 - kept["predicted"]).sum()))
    if len(kept) < _LEAST_PATIENTS or smaller < _LEAST_IN_CLASS:
        raise PathomicsError(
            f"Only {len(kept)} of the {len(predictions)} patients match a sample, {smaller} of them in the smaller "
            f"predicted class. It takes {_LEAST_PATIENTS}, and {_LEAST_IN_CLASS} in each class. Check that the ids "
            "agree."
        )
    return kept


def _testable(expression: Expression, patients: pd.Index, smaller_class: int) -> pd.DataFrame:
    """The logs of the genes that are complete and vary; of counts, those that are expressed."""
    values = expression.values.loc[patients]
    usable = values.notna().all() & (values.max() > values.min())
    if expression.scale == "counts":
        usable &= (values >= _LEAST_COUNT).sum() >= smaller_class
    return expression.logs.loc[patients, usable]


def _usable_sets(sets: GeneSets, genes: pd.Index, settings: GenomicsSettings) -> GeneSets:
    if usable := measured_in(sets, genes, settings.min_set_size, min(settings.max_set_size, len(genes) - 1)):
        return usable
    named = list(dict.fromkeys(gene for members in sets.values() for gene in members))
    raise PathomicsError(
        f"Only {genes.isin(named).sum()} genes of {settings.gene_sets} ({listing(named, 3)}) match the expressed genes "
        f"({listing(genes, 3)}), and no set has {settings.min_set_size} to {settings.max_set_size} of them. "
        "Name genes the same way in both, or change min_set_size=."
    )


def _feature_values(settings: GenomicsSettings, patients: pd.Index) -> pd.DataFrame | None:
    beside = settings.predictions.with_name("feature_values.csv") if isinstance(settings.predictions, Path) else None
    if not (path := settings.feature_values or (beside if beside and beside.is_file() else None)):
        return None
    table = FeatureTable(path, settings.columns)
    known = [name for name in patients if name in table.rows]
    if not known:
        if settings.feature_values:
            raise PathomicsError(f"{path} has none of the patients. Check its ids.")
        return None
    return table.encode(table.learn_encoding(table.choose([], []), known), known).reindex(patients)


def _methods(settings: GenomicsSettings, expression: Expression, genes: int, sets: int) -> str:
    counts = expression.scale == "counts"
    return (
        f"We tested {genes:,} genes that had no missing value and "
        f"{f'{_LEAST_COUNT} counts in as many patients as the smaller class has' if counts else 'were not constant'}. "
        f"Each was correlated with the score by Spearman's rank correlation on {LOG_SCALES[expression.scale]}, and "
        "compared between the predicted classes by "
        f"{'the Wald test of DESeq2' if counts else 'the Mann-Whitney test'}; q is Benjamini and Hochberg's. The "
        f"{sets:,} gene sets with {settings.min_set_size} to {settings.max_set_size} tested genes were tested for "
        "over-representation by the hypergeometric test, and by GSEA on the signal-to-noise ratio with "
        f"{settings.permutations:,} permutations of {settings.permute} (seed {settings.seed}). "
        f"{software('scipy', 'gseapy', *['pydeseq2'] * counts)}"
    )


@dataclass(frozen=True)
class _Findings:
    """`listed` patients had a prediction, and `logs` has the genes that were tested in those with a sample."""

    tables: Tables
    listed: int
    expression: Expression
    logs: pd.DataFrame
    positive: NDArray[np.bool_]
    every_set: GeneSets
    sets: GeneSets
    genes: pd.DataFrame
    gsea: enrichment.Enrichment
    coverage: Coverage | None

    @property
    def smaller_class(self) -> int:
        return int(np.bincount(self.positive).min())


def _analyse(settings: GenomicsSettings, workers: int) -> _Findings:
    assert settings.predictions and settings.expression and settings.gene_sets  # noqa: PT018
    optional("gseapy", "omics")
    every_set, tables = read_gene_sets(settings.gene_sets), Tables()
    signatures = read_signatures(settings.estimate) if settings.estimate else None
    beside = sorted(settings.estimate.parent.glob("common_genes.*")) if settings.estimate else []
    common = next(map(read_common_genes, filter(None, [settings.estimate_genes, *beside])), None)
    listed = _read_predictions(settings.predictions, settings)
    expression = read_expression(settings.expression, list(listed.index), settings.expression_scale)
    predictions = _matched(listed, expression, tables)
    positive, values = predictions["predicted"].to_numpy() == 1, expression.values.loc[predictions.index]
    logs = _testable(expression, predictions.index, int(np.bincount(positive).min()))
    sets, features = _usable_sets(every_set, logs.columns, settings), _feature_values(settings, predictions.index)
    log.info("Testing %d genes in %d patients. %s", *logs.shape[::-1], " ".join(expression.notes))
    tables.add("gene_correlations", gene_correlations(logs, predictions["score"]))
    genes = (
        association.deseq2(values[logs.columns], positive, workers)
        if expression.scale == "counts"
        else association.rank_test(logs, positive)
    )
    add_differences(genes, sets, tables)
    log.info("Running GSEA")
    gsea = enrichment.gsea(
        logs,
        positive,
        sets,
        permute=settings.permute,
        permutations=settings.permutations,
        seed=settings.seed,
        workers=workers,
    )
    tables.add("gsea", gsea.table)
    coverage = add_estimate(values.dropna(axis=1), positive, signatures, common, tables) if signatures else None
    if features is not None:
        tables.add("feature_pathways", feature_pathways(logs, sets, features))
    return _Findings(tables, len(listed), expression, logs, positive, every_set, sets, genes, gsea, coverage)


def _report(found: _Findings, settings: GenomicsSettings) -> Report:
    report, (patients, genes), expression = (
        Report("What goes with the prediction in the transcriptome"),
        found.logs.shape,
        found.expression,
    )
    if 2 * patients < min(found.listed, expression.samples):
        report.caution(
            f"Only {patients:,} of {found.listed:,} patients matched one of the {expression.samples:,} samples. "
            "Check the ids.",
            grave=True,
        )
    in_sets = {gene for members in found.every_set.values() for gene in members}
    measured = len(in_sets.intersection(found.logs.columns))
    matched = {
        "Patients matched": f"{patients:,} of {found.listed:,}",
        "Predicted positive": f"{found.positive.sum():,}",
        "Values": expression.scale,
        "Genes tested": f"{genes:,} of {expression.values.shape[1]:,}",
        "Sets' genes matched": f"{measured:,} of {len(in_sets):,}",
        "Sets tested": f"{len(found.sets):,} of {len(found.every_set):,}",
    }
    report.key_figures = pd.DataFrame([matched])
    log.info("%s.", "; ".join(f"{name.lower()}: {value}" for name, value in matched.items()))
    add_correlations(report, found.tables["gene_correlations"])
    add_differential_expression(report, found.genes, found.tables)
    add_gsea(report, found.gsea, found.sets)
    if found.coverage:
        add_purity(report, found.tables, found.coverage, affymetrix=settings.affymetrix)
    if "feature_pathways" in found.tables:
        add_image_features(report, found.tables["feature_pathways"])
    if settings.permute == "genes":
        report.caution("GSEA permuted genes, which ignores their correlation and makes its p values too small.")
    elif found.smaller_class < _LEAST_TO_PERMUTE:
        report.caution(
            f"The smaller class has {found.smaller_class} patients, too few for GSEA's permutations to give small p "
            "values."
        )
    if 2 * measured < len(in_sets):
        report.caution("Fewer than half of the sets' genes were measured, so each set is judged by a part of it.")
    report.caution(
        "These are associations with a prediction. Whatever else differs between the classes, such as site or "
        "subtype, shows here too."
    )
    report.methods += [" ".join([_methods(settings, expression, genes, len(found.sets)), *expression.notes])]
    return report


def run_genomics(settings: GenomicsSettings) -> Result:
    found = _analyse(settings, workers := settings.threads or default_threads())
    return Result("genomics", settings.inputs, workers, found.tables, _report(found, settings))
