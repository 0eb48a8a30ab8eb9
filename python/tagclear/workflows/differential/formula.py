"""Parses the `design` option into the names of covariates.

A general formula parser does not fit: sheet columns may contain spaces, hyphens and other punctuation
without quoting, and the text must never be evaluated as code.
"""

import re
from collections.abc import Sequence

from tagclear.io.tables.columns import normalize_column_name
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName

TERM_SEPARATORS = re.compile(r"[~+,]")
UNSUPPORTED_OPERATORS = re.compile(r"[:*|/^()]")  # interactions, nesting, random effects and calls
IMPLICIT_TERMS = ("", "0", "1", "condition")  # every design has one coefficient per condition


def parse_covariates(design: str | Sequence[str] | None) -> list[str]:
    """Return the distinct, normalized names of the covariate columns in `design`.

    `design` is a list, a comma-separated string, or an additive formula such as `~ batch + condition`.
    """
    formula = design if isinstance(design, str) else ",".join(design or ())
    if UNSUPPORTED_OPERATORS.search(formula):
        raise TagclearError(
            t"{OptionName('design')} supports only additive terms, such as batch,donor; got {formula!r}"
        )
    terms = dict.fromkeys(normalize_column_name(term) for term in TERM_SEPARATORS.split(formula))
    return [term for term in terms if term not in IMPLICIT_TERMS]
