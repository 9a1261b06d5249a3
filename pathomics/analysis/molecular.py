"""Which genes, pathways and cell admixtures go with a prediction."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from pathomics.omics import association, enrichment
from pathomics.omics.estimate import estimate
from pathomics.omics.gene_sets import GeneSets, measured_in
from pathomics.report import omics_figures as figures
from pathomics.report.document import Report
from pathomics.report.figures import matrix
from pathomics.report.words import counted, joined, p_value, rounded

SIGNIFICANCE = 0.05
_SHOWN, _SHOWN_FEATURES = 10, 10


@dataclass(frozen=True)
class Molecular:
    """`logs` has the genes that are tested, and `sets` are cut down to them."""

    report: Report
    logs: pd.DataFrame
    sets: GeneSets
    positive: NDArray[np.bool_]
    classes: tuple[str, str]

    def add_correlations(self, score: pd.Series) -> None:
        table = association.spearman(self.logs, score).sort_values("p", kind="stable")
        table = table.assign(q=association.adjusted(table["p"])).rename_axis("gene").reset_index()
        self.report.data("gene_correlations", table)
        found = (table["q"] < SIGNIFICANCE).sum()
        self.report.result.append(
            f"Of {len(table):,} genes, {found:,} correlate with the prediction (q < {SIGNIFICANCE})."
        )
        cells: dict[tuple[str, str], pd.Series] = {}
        for title, side in (("Rising with it", table[table["rho"] > 0]), ("Falling with it", table[table["rho"] < 0])):
            own = side[:_SHOWN].reset_index()
            cells |= {
                (title, "Gene"): own["gene"],
                (title, "rho"): own["rho"].map(rounded),
                (title, "q"): own["q"].map(p_value),
            }
        self.report.section("Genes")
        self.report.table(
            pd.DataFrame(cells),
            "The genes that go most closely with the prediction, by Spearman's correlation.",
            "gene_correlations",
        )

    def add_differences(self, genes: pd.DataFrame) -> None:
        """`genes` has the columns log2_fold_change, p and q."""
        report = self.report
        report.data("differential_expression", genes.sort_values("p", kind="stable").rename_axis("gene").reset_index())
        caption = f"Differential expression between the predicted classes. Genes with q < {SIGNIFICANCE} are coloured."
        report.section("Genes")
        report.figure("volcano", partial(figures.volcano, genes, SIGNIFICANCE, self.classes), caption)
        # A gene that had no chance of being called is no part of the background.
        tested, parts, sizes = genes.dropna(subset="q"), [], []
        sets = measured_in(self.sets, tested.index)
        for direction, sign in (("up", 1), ("down", -1)):
            chosen = tested.index[(tested["q"] < SIGNIFICANCE) & (sign * tested["log2_fold_change"] > 0)]
            table = enrichment.over_representation(chosen, len(tested), sets).sort_values("p", kind="stable")
            report.data("over_representation", table.assign(direction=direction)[["direction", *table]])
            parts.append(table.assign(value=sign * table["overlap"])[table["overlap"] > 0][:_SHOWN][::sign])
            sizes.append(len(chosen))
        report.result[-1] += f" In the {self.classes[1]} class, {sizes[0]:,} are higher and {sizes[1]:,} lower."
        report.section("Pathways")
        if not any(map(len, parts)):
            report.text("No gene of any set differs between the classes, so there is no over-representation to show.")
            return
        shown = pd.concat(part for part in parts if len(part))
        shown["note"] = [f"q {p_value(q)}" for q in shown["q"]]
        caption = (
            f"The sets most over-represented among the genes that differ, against the {len(tested):,} that were "
            f"tested. Filled bars have q < {SIGNIFICANCE}."
        )
        report.figure(
            "over_representation",
            partial(figures.set_bars, shown, "genes that differ", SIGNIFICANCE, self.classes),
            caption,
        )

    def add_gsea(self, result: enrichment.Enrichment) -> None:
        report, table = self.report, result.table
        report.data("gsea", table)
        found = table[table["q"] < SIGNIFICANCE]
        report.result.append(
            f"GSEA finds {len(found):,} of {counted(len(table), 'gene set')} enriched (q < {SIGNIFICANCE})."
        )
        for name, side in (
            (self.classes[1], found[found["nes"] > 0]),
            (self.classes[0], found[found["nes"] < 0][::-1]),
        ):
            if len(side):
                report.result[-1] += f" The {name} class is led by {joined(side['gene_set'][:3])}."
        up, down = table[table["nes"] > 0], table[table["nes"] < 0]
        shown = pd.concat([up[:_SHOWN], down[-_SHOWN:]]).rename(columns={"nes": "value"})
        if not len(shown):
            return
        shown["note"] = [f"q {p_value(q)}" for q in shown["q"]]
        report.section("Pathways")
        draw = partial(figures.set_bars, shown, "normalised enrichment score", SIGNIFICANCE, self.classes)
        report.figure("gsea", draw, f"The most enriched sets on each side. Filled bars have q < {SIGNIFICANCE}.")
        curves = {
            name: result.running_score(self.sets[name]) for name in (*up["gene_set"][:3], *down["gene_set"][::-1][:3])
        }
        caption = f"Running scores of the leading sets. Genes are ranked from the {self.classes[1]} class on the left."
        report.figure("gsea_curves", partial(figures.running_scores, curves), caption)

    def add_estimate(self, expression: pd.DataFrame, signatures: GeneSets, common: Collection[str] | None) -> None:
        report = self.report
        ranked = expression if common is None else expression.loc[:, expression.columns.isin(common)]
        measured = measured_in(signatures, ranked.columns, 0)
        counts = joined([f"{len(measured[kind])} of the {len(genes)} {kind}" for kind, genes in signatures.items()])
        report.section("Stroma, immune cells and purity")
        if any(2 * len(measured[kind]) < len(genes) for kind, genes in signatures.items()) or ranked.shape[1] < 2 * sum(
            map(len, measured.values())
        ):
            report.caution(
                "ESTIMATE was not computed: it needs half of each signature among many other genes, and the table "
                f"has {counts} genes.",
                grave=True,
            )
            return
        scores = estimate(ranked, measured)
        report.data("estimate", scores.assign(predicted=self.positive.astype(int)).rename_axis("patient").reset_index())
        rows = []
        for name, values in scores.items():
            sides = values[self.positive].dropna(), values[~self.positive].dropna()
            p = stats.mannwhitneyu(*sides).pvalue if all(map(len, sides)) else np.nan
            rows.append((name, sides[0].median(), sides[1].median(), p))
        report.data(
            "estimate_tests",
            tests := pd.DataFrame(rows, columns=["score", "median_predicted_1", "median_predicted_0", "p"]),
        )
        draw = partial(
            figures.boxes, scores, self.positive, dict(zip(tests["score"], tests["p"], strict=True)), self.classes
        )
        report.figure(
            "estimate",
            draw,
            f"ESTIMATE's scores by predicted class, with Mann-Whitney tests. {counts.capitalize()} genes were "
            f"measured, among {ranked.shape[1]:,}.",
        )
        if common is None or 2 * ranked.shape[1] < len(common):
            report.caution(
                f"ESTIMATE ranked {ranked.shape[1]:,} genes, not its own list of common genes (estimate_genes=). Its "
                "scores can be compared within this study only, and purity is not on its scale."
            )

    def add_image_features(self, features: pd.DataFrame) -> None:
        """`features` has the leading one first."""
        scores = enrichment.set_scores(self.logs, self.sets)
        tables = {name: association.spearman(scores, features[name]) for name in features.columns[:_SHOWN_FEATURES]}
        table = pd.concat(tables, names=["feature", "gene_set"]).reset_index()
        self.report.data("feature_pathways", table := table.assign(q=association.adjusted(table["p"])))
        best = table.dropna().sort_values("p", kind="stable").groupby("feature", sort=False).head(2)
        if not len(best):
            return
        sets = list(dict.fromkeys(best["gene_set"]))
        correlations = pd.DataFrame({name: own["rho"][sets] for name, own in tables.items()})
        self.report.section("Features and pathways")
        caption = (
            "Spearman correlations of the model's leading features with the two sets that go most closely with each. "
            "A set's score is the mean of its standardised genes."
        )
        self.report.figure(
            "feature_pathways",
            partial(matrix, correlations, "Spearman correlation", columns_are="feature, as in the next table"),
            caption,
        )
        strongest = best.groupby("feature").head(1).set_index("feature").reindex(list(tables))
        cells = {
            "": range(1, len(strongest) + 1),
            "Feature": strongest.index,
            "Closest set": strongest["gene_set"],
            "rho": strongest["rho"].map(rounded),
            "q": strongest["q"].map(p_value),
        }
        self.report.table(
            pd.DataFrame(cells),
            "The closest set for each leading feature. q is adjusted for all pairs.",
            "feature_pathways",
        )
