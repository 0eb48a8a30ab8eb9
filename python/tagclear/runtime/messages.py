"""User-facing messages that refer to options and commands as data.

Write a message as a template string, such as `t"the atac track requires {OptionName('atac')}"`. It is
rendered as `--atac` in the shell and as `atac=` in Python and R. Interpolated user text is never rewritten.
"""

import json
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Literal, Self

type Interface = Literal["shell", "Python", "R"]

INTERFACES: tuple[Interface, ...] = ("shell", "Python", "R")

COMMAND_FUNCTIONS = {
    "run": "run_study",
    "differential": "differential_marks",
    "plot": "plot_locus",
    "correct": "correct_bulk",
    "correct-cells": "correct_cells",
    "peaks": "call_peaks",
    "qc": "bias_qc",
    "count": "count_regions",
    "normalize": "normalize_marks",
    "evaluate": "evaluate_normalization",
    "compare": "compare_normalizations",
    "matrix-peaks": "call_matrix_peaks",
    "train": "train_model",
    "models evaluate": "evaluate_model",
    "simulate bulk": "simulate_bulk",
    "simulate cells": "simulate_cells",
    "simulate marks": "simulate_marks",
}


class Term(ABC):
    """A part of a message whose spelling depends on the interface."""

    @abstractmethod
    def render(self, interface: Interface) -> str:
        """Return the spelling for `interface`."""


@dataclass(frozen=True)
class OptionName(Term):
    """An option by its Python `name`, optionally with a `value`. `flag` overrides the shell's spelling."""

    name: str
    value: str | bool | None = None
    flag: str | None = None

    def render(self, interface: Interface) -> str:
        if interface == "shell":
            return self._render_flag()
        if self.value is None:
            return f"{self.name}="
        if isinstance(self.value, bool):
            literal = str(self.value)
            return f"{self.name}={literal.upper() if interface == 'R' else literal}"
        return f"{self.name}={json.dumps(self.value)}"

    def _render_flag(self) -> str:
        prefix = "--no-" if self.value is False else "--"
        flag = self.flag or prefix + self.name.replace("_", "-")
        return f"{flag} {self.value}" if isinstance(self.value, str) else flag


@dataclass(frozen=True)
class ParameterName(OptionName):
    """An option that is spelled by its bare name in every interface, as it is in a sample sheet's header."""

    def render(self, interface: Interface) -> str:
        return self.name


@dataclass(frozen=True)
class CommandName(Term):
    """A key of `COMMAND_FUNCTIONS`. Python and R show the corresponding function."""

    command: str

    def render(self, interface: Interface) -> str:
        if interface == "shell":
            return f"`tagclear {self.command}`"
        return f"{COMMAND_FUNCTIONS[self.command]}()"


@dataclass(frozen=True)
class InstallCommand(Term):
    """The instruction for installing the optional Python package `requirement`."""

    requirement: str

    def render(self, interface: Interface) -> str:
        if interface == "R":
            return (
                f'call reticulate::py_require("{self.requirement}") first, '
                "or pip install it if you chose the Python yourself"
            )
        return f"pip install {shlex.quote(self.requirement)}"


@dataclass(frozen=True)
class InterfaceText(Term):
    """A phrase with an explicit spelling for each interface."""

    shell: str
    python: str
    r: str

    def render(self, interface: Interface) -> str:
        return {"shell": self.shell, "Python": self.python, "R": self.r}[interface]


DATA_FRAME = InterfaceText("DataFrame", "DataFrame", "data frame")
INTERVAL_OBJECTS = InterfaceText(
    "a DataFrame or a BedTool", "a DataFrame or a BedTool", "a data frame or a GRanges"
)
A_MAPPING = InterfaceText("a dict", "a dict", "a named vector")
AS_NAMED_FILES = InterfaceText("as NAME=FILE", "as the keys of a dict", "in a named list")
USE_FORCE = OptionName("force", True)

type Text = str | Template | Term


class Message(str):
    """The concatenation of `texts`, with their terms retained in `parts`.

    Its string value is the shell's rendering, which summary.json stores. `+`, `join_messages` and template
    strings preserve the terms; f-strings and other string methods do not.
    """

    parts: tuple[str | Term, ...]

    def __new__(cls, *texts: Text) -> Self:
        parts = tuple(part for text in texts for part in _split_parts(text))
        message = super().__new__(cls, _render_parts(parts, "shell"))
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[type[Self], tuple[str | Term, ...]]:
        return type(self), self.parts

    def __add__(self, other: Text) -> Message:
        return Message(self, other)

    def __radd__(self, other: Text) -> Message:
        return Message(other, self)

    @property
    def options(self) -> list[str]:
        """The Python names of the options that the message refers to."""
        return [part.name for part in self.parts if isinstance(part, OptionName)]

    def render(self, interface: Interface) -> str:
        """Return the message with its terms spelled for `interface`."""
        return _render_parts(self.parts, interface)

    def to_renderings(self) -> list[str]:
        """Return one rendering per member of `INTERFACES`, for storage as JSON."""
        return [self.render(interface) for interface in INTERFACES]

    @classmethod
    def from_renderings(cls, renderings: Iterable[str]) -> Self:
        """Return the message that `to_renderings` serialized."""
        return cls(InterfaceText(*renderings))


def join_messages(separator: str, texts: Iterable[Text]) -> Message:
    """Return `texts` joined by `separator`, with their terms preserved."""
    parts = [part for text in texts for part in (separator, text)]
    return Message(*parts[1:])


def _split_parts(text: Text) -> Iterator[str | Term]:
    """Yield the literal strings and the terms of `text`, flattening nested messages and templates."""
    if isinstance(text, Message):
        yield from text.parts
    elif not isinstance(text, Template):
        yield text
    else:
        for item in text:
            if isinstance(item, str):
                yield item
            elif isinstance(item.value, Message | Template | Term):
                yield from _split_parts(item.value)
            else:
                yield format(convert(item.value, item.conversion), item.format_spec)


def _render_parts(parts: Iterable[str | Term], interface: Interface) -> str:
    return "".join(part.render(interface) if isinstance(part, Term) else part for part in parts)
