"""Declares benchmark cases, and prints their results as Markdown tables."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """A benchmark whose `measure` function prints its results under `heading`."""

    measure: Callable[[], None]
    heading: str
    requires_public_data: bool

    @property
    def name(self):
        """The name that selects the case on the command line: `bulk` for `measure_bulk`."""
        return self.measure.__name__.removeprefix("measure_")


def define_case(heading, requires_public_data=False):
    """Return a decorator that converts a function named `measure_<case name>` to a `Case`."""
    return lambda measure: Case(measure, heading, requires_public_data)


def print_row(*cells):
    """Print `cells` as one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table(frame, digits=3):
    """Print `frame` as a Markdown table, without its index and with floats rounded to `digits` decimals."""
    formatted = frame.map(lambda value: f"{value:z.{digits}f}" if isinstance(value, float) else value)
    print_row(*formatted.columns)
    print("|---" * formatted.shape[1] + "|")
    for row in formatted.itertuples(index=False):
        print_row(*row)
