"""Builds a self-contained HTML page from templates/page.html, with text escaped and figures embedded."""

import base64
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from tagclear.runtime.resources import read_version

if TYPE_CHECKING:
    from jinja2 import Template
    from pandas import DataFrame

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
MISSING_VALUE = "–"  # templates/sort_table.js recognizes missing values by this text
MIN_SORTABLE_ROWS = 6  # a shorter table is readable without sorting
MAX_UNBROKEN_WORD_LENGTH = 20  # characters; a longer word may wrap, so that the table fits the page
MIN_DISPLAYED_FRACTION = 0.001  # smaller fractions are displayed as "<0.1%"
MIN_DISPLAYED_MAGNITUDE = 0.0001  # smaller numbers would require an exponent


def format_number(value: float, as_percentage: bool = False) -> str:
    """Return `value` with few digits and no exponent. With `as_percentage`, format it as a percentage."""
    if as_percentage:
        return _format_percentage(value)
    magnitude = abs(value)
    if 0 < magnitude < MIN_DISPLAYED_MAGNITUDE:
        return f"<{MIN_DISPLAYED_MAGNITUDE}" if value > 0 else "0"
    if magnitude >= 100 or value == int(value):
        text = f"{value:z,.0f}"
    elif magnitude >= 10:
        text = f"{value:.1f}"
    elif magnitude >= 0.1:
        text = f"{value:.2f}"
    else:
        text = f"{value:.2g}"
    return text.replace("-", "−")


def _format_percentage(fraction: float) -> str:
    """Return `fraction` as a percentage, with one decimal if it is nonzero and below 10%."""
    if 0 < fraction < MIN_DISPLAYED_FRACTION:
        return f"<{MIN_DISPLAYED_FRACTION:.1%}"
    if fraction >= 0.1 or fraction == 0:
        return f"{fraction:.0%}"
    return f"{fraction:.1%}"


class HtmlCell(NamedTuple):
    """A table cell. `sort_value` is the unrounded value of a numeric cell, and is otherwise empty."""

    text: str
    css_class: str = ""
    sort_value: str = ""


@dataclass(frozen=True)
class TextBlock:
    """A heading or a paragraph."""

    kind: Literal["heading", "paragraph"]
    text: str


@dataclass(frozen=True)
class ImageBlock:
    """An embedded PNG image and its alternative text."""

    kind: ClassVar[str] = "image"
    description: str
    base64_png: str


@dataclass(frozen=True)
class TableBlock:
    """A table of formatted cells."""

    kind: ClassVar[str] = "table"
    header: list[HtmlCell]
    rows: list[list[HtmlCell]]

    @property
    def is_sortable(self) -> bool:
        return len(self.rows) >= MIN_SORTABLE_ROWS


def _format_cell(value: Any, is_fraction: bool) -> HtmlCell:
    """Return the cell that displays `value`, as a percentage if `is_fraction`."""
    is_nonfinite = isinstance(value, float) and not math.isfinite(value)
    if value is None or is_nonfinite or str(value) == "<NA>":
        return HtmlCell(MISSING_VALUE, "number")
    if value == "":
        return HtmlCell(MISSING_VALUE)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return HtmlCell(format_number(value, is_fraction), "number", f"{value:.12f}")
    text = str(value)
    has_long_word = any(len(word) > MAX_UNBROKEN_WORD_LENGTH for word in text.split())
    return HtmlCell(text, "" if has_long_word else "short")


@cache
def _load_template() -> Template:
    """Return the compiled page template. Jinja2 is imported here, since most runs write no page."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("page.html")


class Page:
    """An HTML report that lists `findings`, then `warnings`, then each block in the order it was added."""

    def __init__(self, title: str, warnings: list[str], findings: Iterable[str] = ()) -> None:
        self.title = title
        self.figures: list[Any] = []
        self._findings = list(findings)
        self._warnings = list(warnings)
        self._blocks: list[TextBlock | ImageBlock | TableBlock] = []

    def add_section(self, title: str, *paragraphs: str) -> None:
        """Append the heading `title`, followed by `paragraphs`."""
        self._blocks.append(TextBlock("heading", title))
        self.add_paragraphs(*paragraphs)

    def add_paragraphs(self, *paragraphs: str) -> None:
        """Append `paragraphs` to the current section."""
        self._blocks.extend(TextBlock("paragraph", paragraph) for paragraph in paragraphs)

    def add_table(self, frame: DataFrame, titles: Mapping[str, str] | None = None) -> None:
        """Append `frame` as a table. `titles` selects the columns and maps their names to headers.

        A column whose name contains the word "share" is displayed as percentages.
        """
        titles = titles or {name: str(name).replace("_", " ") for name in frame.columns}
        frame = frame[list(titles)]
        numeric_columns = set(frame.select_dtypes("number"))
        header = [
            HtmlCell(titles[name], "number" if name in numeric_columns else "text") for name in frame.columns
        ]
        is_fraction = ["share" in str(name).split("_") for name in frame.columns]
        rows = [
            list(map(_format_cell, values, is_fraction, strict=True))
            for values in frame.astype(object).to_numpy().tolist()
        ]
        self._blocks.append(TableBlock(header, rows))

    def add_figure(self, figure: Any, description: str) -> None:
        """Append `figure` as a PNG image, with `description` as its alternative text."""
        self.figures.append(figure)
        base64_png = base64.b64encode(figure.to_bytes()).decode()
        self._blocks.append(ImageBlock(description, base64_png))

    def render_html(self) -> str:
        """Return the complete HTML document."""
        return _load_template().render(
            title=self.title,
            findings=self._findings,
            warnings=self._warnings,
            blocks=self._blocks,
            version=read_version(),
        )

    def write_html(self, path: Path) -> None:
        """Write the HTML document to `path`."""
        path.write_text(self.render_html(), "utf-8")


def wrap_in_iframe(html: str) -> str:
    """Return the document `html` in an iframe, so that its styles do not affect a notebook."""
    return f'<iframe srcdoc="{escape(html)}" style="width: 100%; height: 40rem; border: 0"></iframe>'
