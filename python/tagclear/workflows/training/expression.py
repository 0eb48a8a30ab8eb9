"""Gene expression joined to an annotation, for labelling bins and for evaluating scores."""

from typing import Any, NamedTuple

import numpy as np

from tagclear.io.tables.expression import read_expression
from tagclear.io.tables.genes import Genes, read_genes
from tagclear.runtime.progress import Reporter
from tagclear.runtime.sources import Source


class GeneExpression(NamedTuple):
    """All annotated `genes`, a mask of those in the expression table, and the latter's `mean_expression`."""

    genes: Genes
    has_expression: np.ndarray
    mean_expression: np.ndarray


def read_gene_expression(annotation: Source, expression: Any, reporter: Reporter) -> GeneExpression:
    """Return the genes of `annotation` with their mean over the columns of the `expression` table."""
    genes = read_genes(annotation, reporter.warn)
    table = read_expression(expression, reporter.warn)
    table_rows = genes.find_name_indices(table.index, "the expression table")
    has_expression = table_rows >= 0
    row_means = table.to_numpy().mean(axis=1)
    return GeneExpression(genes, has_expression, row_means[table_rows[has_expression]])
