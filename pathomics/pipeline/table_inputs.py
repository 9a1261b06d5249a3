"""Features from a table, from the cohort table's own columns and from expression, alike for `train` and `predict`."""

import logging
from dataclasses import dataclass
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


def _genes(expression: Expression, cohort: Cohort, plan: TablePlan) -> pd.DataFrame:
    if expression.scale != plan.scale:
        raise PathomicsError(
            f"The model was trained on {plan.scale} expression values, but these seem to be {expression.scale}. "
            "Give the same kind; if they are, say so with expression_scale=."
        )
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
    if len(plan.batches) > 1 and (strangers := int((batches < 0).sum())):
        log.warning(
            "%d patients are from no batch of the training cohort, so their counts are not batch-corrected.", strangers
        )
    return pd.concat([values, pd.Series(batches, values.index, float, _BATCH)], axis=1)
