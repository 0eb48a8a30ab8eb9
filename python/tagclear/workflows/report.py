"""The result type of the commands that produce a table of metrics and an HTML report."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pandas import DataFrame

from tagclear.io.tables.frame_writer import write_frame
from tagclear.plotting.page import Page, wrap_in_iframe
from tagclear.runtime.result import Result

METRICS_FILE = "metrics.tsv"
PAGE_FILE = "report.html"
REPORT_FILES = (METRICS_FILE, PAGE_FILE)


@dataclass(repr=False)
class Report(Result):
    """A table of metrics, and the HTML report that `save` writes for it.

    Attributes
    ----------
    metrics : DataFrame
        The metrics, as written to metrics.tsv.
    summary : dict
        The settings, and each decision and warning.
    """

    metrics: DataFrame
    summary: dict[str, Any]
    make_page: Callable[[], Page]

    def __repr__(self) -> str:
        return str(self.metrics.to_string(index=False, float_format="%.4g"))

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.make_page().render_html())

    def plot(self) -> Any:
        """Return the first figure of the report."""
        return self.make_page().figures[0]

    def list_files(self) -> list[str]:
        return list(REPORT_FILES)

    def write_files(self, directory: Path) -> None:
        write_frame(directory / METRICS_FILE, self.metrics)
        self.make_page().write_html(directory / PAGE_FILE)
