"""How options are declared, and how a declaration becomes a public function.

The parameters of a public function are the fields of one frozen dataclass. A field is written
`name: Annotated[type, Option(metavar, help)] = default`. The Python signature, the docstring and the
command-line flags are all generated from those fields.
"""

import functools
import inspect
import textwrap
from annotationlib import Format, get_annotations
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from typing import Any, NamedTuple, Union, get_args, get_origin

from tagclear.runtime.messages import Message, Text

DOCSTRING_WIDTH = 100
# The names under which docstrings show these types.
TYPE_LABELS = {
    "PathLike": "path",
    "CellSubset": "path",
    "Sequence": "list",
    "Mapping": "dict",
    "NoneType": "None",
}


@dataclass(frozen=True, eq=False)
class Option:
    """The help text of an option, and its form on the command line.

    `metavar` is the placeholder for the value in `--help`, or None for a switch. `flags` replaces the flag
    that is derived from the field's name. `value_count` is the number of values that follow the flag.
    """

    metavar: str | None
    help: Text
    flags: tuple[str, ...] = ()
    is_argument: bool = False
    is_repeatable: bool = False
    is_required_in_shell: bool = False
    value_count: int = 1


class DeclaredOption(NamedTuple):
    """One field of an options class: its Python `parameter`, without `Annotated`, and its `option`."""

    parameter: inspect.Parameter
    option: Option


def list_options(options_class: Any) -> list[DeclaredOption]:
    """Return the options of `options_class`: its own fields first, then those of each base class."""
    fields_by_name = {field.name: field for field in fields(options_class)}
    options = []
    for base in options_class.__mro__:
        for name in get_annotations(base, format=Format.FORWARDREF):
            if (field := fields_by_name.pop(name, None)) is None:
                continue
            value_type, option = get_args(field.type)
            kind = (
                inspect.Parameter.KEYWORD_ONLY if field.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
            )
            default = inspect.Parameter.empty if field.default is MISSING else field.default
            parameter = inspect.Parameter(name, kind, default=default, annotation=value_type)
            options.append(DeclaredOption(parameter, option))
    return options


def list_union_members(annotation: Any) -> tuple[Any, ...]:
    """Return the members of the union `annotation`, or `annotation` alone if it is no union."""
    return get_args(annotation) if get_origin(annotation) is Union else (annotation,)


def expand_options[**Parameters, Options, Result](
    options_class: Callable[Parameters, Options],
) -> Callable[[Callable[[Options], Result]], Callable[Parameters, Result]]:
    """Return a decorator that turns `function(options)` into a function of the fields of `options_class`.

    Type checkers check each call against those fields, and `help()` lists them. The numpydoc Parameters
    section is inserted before the docstring's Returns section.
    """
    options = list_options(options_class)

    def decorate(function: Callable[[Options], Result]) -> Callable[Parameters, Result]:
        signature = inspect.signature(function).replace(parameters=[option.parameter for option in options])

        @functools.wraps(function)
        def call_with_options(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            try:
                signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(options_class(*arguments, **keywords))

        docstring = inspect.getdoc(function) or ""
        section = _format_parameters_section(options)
        call_with_options.__doc__ = docstring.replace("Returns\n---", f"{section}\nReturns\n---", 1)
        call_with_options.__signature__ = signature  # type: ignore[attr-defined]
        return call_with_options

    return decorate


def _format_parameters_section(options: list[DeclaredOption]) -> str:
    """Return the numpydoc Parameters section for `options`."""
    section = "Parameters\n----------\n"
    for parameter, option in options:
        default = "" if parameter.default is parameter.empty else f", default {parameter.default!r}"
        description = textwrap.fill(Message(option.help).render("Python"), DOCSTRING_WIDTH)
        section += f"{parameter.name} : {_format_type(parameter.annotation)}{default}\n"
        section += textwrap.indent(description, "    ") + "\n"
    return section


def _format_type(annotation: Any) -> str:
    """Return `annotation` as numpydoc writes a type, such as "str or path or None"."""
    members = list_union_members(annotation)
    names = (getattr(member, "__forward_arg__", None) or member.__name__ for member in members)
    return " or ".join(dict.fromkeys(TYPE_LABELS.get(name, name) for name in names))
