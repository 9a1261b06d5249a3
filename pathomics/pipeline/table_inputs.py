"""Features from a table, from the cohort table's own columns and from expression, alike for `train` and `predict`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from pathomics.cohort.changes import with_changes
from pathomics.cohort.patients import Cohort
from pathomics.cohort.slides import Columns
from pathomics.cohort.table_features import Encoding, FeatureTable, TablePlan
from pathomics.core.errors import PathomicsError, listing
from pathomics.omics.expression import Expression, read_expression

log = logging.getLogger(__name__)
EXPRESSION, _BATCH = "expression", "(batch)"
_MOST_ABSENT_SHARE = 0.01


@dataclass(frozen=True)
class TableInputs:
    table: FeatureTable | None
    clinical: FeatureTable | None
    expression: Expression | None

    @classmethod
    def matched(
        cls,
        cohort: Cohort,
        columns: Columns,
        table: FeatureTable | None,
        *,
        clinical: bool,
        expression: Path | None,
        scale: str | None,
    ) -> "TableInputs":
        """Leaves out the patients who are not in every one."""
        own = FeatureTable(cohort.table.path, columns) if clinical and cohort.table else None
        for one in filter(None, (table, own)):
            one.match(cohort)
        genes = read_expression(expression, cohort.names, scale) if expression and cohort.patients else None
        if expression and genes:
            log.info(
                "%s: %d patients and %d genes, as %s values. %s",
                expression.name,
                *genes.values.shape,
                genes.scale,
                " ".join(genes.notes),
            )
            cohort.leave_out(
                {name: f"no sample in {expression.name}" for name in cohort.names if name not in genes.values.index}
            )
        return cls(table, own, genes)

    def leave_out_unknown(
        self, cohort: Cohort, encoding: Encoding, plan: TablePlan, used: list[str] | None = None
    ) -> None:
        """Those with a category that training did not have, in the columns behind the `used` features or in any."""
        for table, own in ((self.table, encoding), (self.clinical, plan.clinical)):
            if table:
                matter = (name for name in own if used is None or any(one.startswith(f"{name}=") for one in used))
                table.leave_out_unknown(cohort, {name: own[name] for name in matter})

    def features(self, cohort: Cohort, encoding: Encoding, plan: TablePlan) -> dict[str, pd.DataFrame]:
        """By source. Expression comes last, where `CountNormaliser` looks for it."""
        parts: dict[str, pd.DataFrame] = {}
        if self.table:
            values = self.table.encode(encoding, cohort.names)
            parts |= with_changes(values, plan.timepoints, plan.changes) if plan.timepoints else {"table": values}
        if self.clinical:
            parts["clinical"] = self.clinical.encode(plan.clinical, cohort.names)
        if self.expression:
            parts[EXPRESSION] = _genes(self.expression, cohort, plan)
        return parts


def _on_library(expression: Expression, library: dict[str, float]) -> Expression:
    """Counts per million depend on which genes are in the sum, so those must be the training table's."""
    present = expression.values.columns.intersection(list(library), sort=False)
    absent = sorted(library.keys() - set(present), key=lambda gene: (-library[gene], gene))
    if (share := sum(map(library.__getitem__, absent))) > _MOST_ABSENT_SHARE:
        raise PathomicsError(
            f"The expression table lacks {len(absent):,} genes ({listing(absent, 4)}) that held {share:.0%} of the "
            "training counts, so its counts per million would be too high. Give the counts of all genes."
        )
    return replace(expression, values=expression.values[present])


def unknown_batches(cohort: Cohort, plan: TablePlan) -> dict[str, list[str]]:
    """For a model that corrects batches, why it cannot correct these patients'."""
    return {
        one.name: [
            f"its sequencing batch ({one.batch or 'not given'}) was not in training, so its counts are not corrected"
        ]
        for one in cohort.patients
        if plan.raw_counts and one.batch not in plan.batches and (one.batch or len(plan.batches) > 1)
    }


def _genes(expression: Expression, cohort: Cohort, plan: TablePlan) -> pd.DataFrame:
    if expression.scale != plan.scale:
        raise PathomicsError(
            f"The model was trained on {plan.scale} expression values, but these seem to be {expression.scale}. "
            "Give the same kind; if they are, say so with expression_scale=."
        )
    if plan.library:
        expression = _on_library(expression, plan.library)
    values = expression.values if plan.raw_counts else expression.logs
    if absent := [gene for gene in plan.genes if gene not in values.columns]:
        raise PathomicsError(
            f"The expression table lacks genes that the model was given: {listing(absent)}. Quantify it as the "
            "training data were."
        )
    values = values.loc[cohort.names, plan.genes]
    if not plan.raw_counts:
        return values
    batches = pd.Index(plan.batches, dtype=object).get_indexer([one.batch for one in cohort.patients])
    return pd.concat([values, pd.Series(batches, values.index, float, _BATCH)], axis=1)
