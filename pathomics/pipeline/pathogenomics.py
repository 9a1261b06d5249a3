"""`genomics`: predictions and expression to the molecular validation."""

import logging
from pathlib import Path

import pandas as pd

from pathomics.analysis.methods import software
from pathomics.analysis.molecular import Molecular
from pathomics.cohort.labels import read_labels
from pathomics.cohort.patients import LeftOut, read_joined_table
from pathomics.cohort.table_features import FeatureTable
from pathomics.core.errors import PathomicsError, listing
from pathomics.core.extras import optional
from pathomics.core.tables import folded
from pathomics.core.threads import default_threads
from pathomics.omics import association, enrichment
from pathomics.omics.estimate import read_common_genes, read_signatures
from pathomics.omics.expression import LOG_SCALES, Expression, read_expression
from pathomics.omics.gene_sets import GeneSets, measured_in, read_gene_sets
from pathomics.pipeline.genomics_settings import GenomicsSettings
from pathomics.pipeline.output_folder import output_folder
from pathomics.pipeline.outputs import FEATURE_VALUES, finish_report
from pathomics.report.document import PAGE, Report

log = logging.getLogger(__name__)
_CLASSES = ("predicted negative", "predicted positive")
_LEAST_PATIENTS, _LEAST_IN_CLASS, _LEAST_COUNT = 10, 3, 10
# With fewer in a class there are too few distinct permutations, by GSEA's own guide.
_LEAST_TO_PERMUTE = 7


def _read_predictions(path: Path, settings: GenomicsSettings) -> pd.DataFrame:
    table, names, _ = read_joined_table(path, settings.columns)
    predicted, _ = read_labels(table, table.require("predicted", "Give the predictions.csv of train or predict."))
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


def _matched(report: Report, predictions: pd.DataFrame, expression: Expression) -> pd.DataFrame:
    reasons = dict.fromkeys(predictions.index.difference(expression.values.index), "no expression sample")
    reasons |= dict.fromkeys(predictions.index[predictions["predicted"].isna()], "no prediction")
    report.data(
        "left_out",
        pd.DataFrame([LeftOut(name, "", why) for name, why in reasons.items()], columns=list(LeftOut._fields)),
    )
    kept = predictions.drop(list(reasons))
    smaller = int(min(kept["predicted"].sum(), (1 - kept["predicted"]).sum()))
    if len(kept) < _LEAST_PATIENTS or smaller < _LEAST_IN_CLASS:
        raise PathomicsError(
            f"Only {len(kept)} of the {len(predictions)} patients match a sample, {smaller} of them in the smaller "
            f"predicted class. It takes {_LEAST_PATIENTS}, and {_LEAST_IN_CLASS} in each class. Check that the ids "
            "agree."
        )
    if 2 * len(kept) < min(len(predictions), expression.samples):
        report.caution(
            f"Only {len(kept):,} of {len(predictions):,} patients matched one of the {expression.samples:,} samples. "
            "Check the ids.",
            grave=True,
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
    named = list(dict.fromkeys(gene for own in sets.values() for gene in own))
    raise PathomicsError(
        f"Only {genes.isin(named).sum()} genes of {settings.gene_sets} ({listing(named, 3)}) match the expressed genes "
        f"({listing(genes, 3)}), and no set has {settings.min_set_size} to {settings.max_set_size} of them. "
        "Name genes the same way in both, or change min_set_size=."
    )


def _feature_values(settings: GenomicsSettings, patients: pd.Index) -> pd.DataFrame | None:
    assert settings.predictions
    path = settings.feature_values or settings.predictions.with_name(FEATURE_VALUES)
    if not settings.feature_values and not path.is_file():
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


def run_genomics(settings: GenomicsSettings, out: Path) -> Report:
    inputs = [settings.predictions, settings.expression, settings.feature_values]
    with output_folder(out, "genomics", inputs, (PAGE, "left_out.csv", "gsea.csv")) as results:
        finish_report(report := _analyse(settings), results, settings.threads or default_threads())
    return report


def _analyse(settings: GenomicsSettings) -> Report:
    assert settings.predictions and settings.expression and settings.gene_sets  # noqa: PT018
    optional("gseapy", "omics")
    report = Report("What goes with the prediction in the transcriptome")
    workers = settings.threads or default_threads()
    every_set = read_gene_sets(settings.gene_sets)
    signatures = read_signatures(settings.estimate) if settings.estimate else None
    beside = sorted(settings.estimate.parent.glob("common_genes.*")) if settings.estimate else []
    common = next(map(read_common_genes, filter(None, [settings.estimate_genes, *beside])), None)
    listed = _read_predictions(settings.predictions, settings)
    expression = read_expression(settings.expression, list(listed.index), settings.expression_scale)
    predictions = _matched(report, listed, expression)
    positive = predictions["predicted"].to_numpy() == 1
    smaller_class = int(min(positive.sum(), (~positive).sum()))
    logs = _testable(expression, predictions.index, smaller_class)
    sets, features = _usable_sets(every_set, logs.columns, settings), _feature_values(settings, predictions.index)
    in_sets = {gene for genes in every_set.values() for gene in genes}
    matched = {
        "Patients matched": f"{len(predictions):,} of {len(listed):,}",
        "Predicted positive": f"{positive.sum():,}",
        "Values": expression.scale,
        "Genes tested": f"{logs.shape[1]:,} of {expression.values.shape[1]:,}",
        "Sets' genes matched": f"{len(in_sets.intersection(logs.columns)):,} of {len(in_sets):,}",
        "Sets tested": f"{len(sets):,} of {len(every_set):,}",
    }
    report.key_figures = pd.DataFrame([matched])
    log.info(
        "%s. %s", "; ".join(f"{name.lower()}: {value}" for name, value in matched.items()), " ".join(expression.notes)
    )

    study = Molecular(report, logs, sets, positive, _CLASSES)
    study.add_correlations(predictions["score"])
    if expression.scale == "counts":
        log.info("Running DESeq2")
        study.add_differences(association.deseq2(expression.values.loc[logs.index, logs.columns], positive, workers))
    else:
        study.add_differences(association.rank_test(logs, positive))
    log.info("Running GSEA")
    study.add_gsea(
        enrichment.gsea(
            logs,
            positive,
            sets,
            permute=settings.permute,
            permutations=settings.permutations,
            seed=settings.seed,
            workers=workers,
        )
    )
    if signatures:
        study.add_estimate(expression.values.loc[logs.index].dropna(axis=1), signatures, common)
        if "estimate" in report.tables and not settings.affymetrix:
            report.caution(
                "ESTIMATE's purity was calibrated on Affymetrix arrays. For other data, read it as a ranking and not "
                "as a share of cells."
            )
    if features is not None:
        study.add_image_features(features)
    if settings.permute == "genes":
        report.caution("GSEA permuted genes, which ignores their correlation and makes its p values too small.")
    elif smaller_class < _LEAST_TO_PERMUTE:
        report.caution(
            f"The smaller class has {smaller_class} patients, too few for GSEA's permutations to give small p values."
        )
    if 2 * len(in_sets.intersection(logs.columns)) < len(in_sets):
        report.caution("Fewer than half of the sets' genes were measured, so each set is judged by a part of it.")
    report.caution(
        "These are associations with a prediction. Whatever else differs between the classes, such as site or "
        "subtype, shows here too."
    )
    report.methods += [" ".join([_methods(settings, expression, logs.shape[1], len(sets)), *expression.notes])]
    return report
