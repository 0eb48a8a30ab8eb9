"""Generates a Typer command from an options class."""

import inspect
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from tagclear.cli.converters import convert_arguments, split_named_file
from tagclear.options.declaration import DeclaredOption, list_options, list_union_members
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import Message, OptionName


def make_callback(command: str, options_class: type, function: Callable[..., object]) -> Callable[..., None]:
    """Return a Typer callback that parses the fields of `options_class` and passes them to `function`."""

    def run_command(**arguments: Any) -> None:
        function(**convert_arguments(command, arguments))

    parameters = [_make_typer_parameter(declared) for declared in list_options(options_class)]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run_command


def _make_typer_parameter(declared: DeclaredOption) -> inspect.Parameter:
    """Return the parameter from which Typer builds the argument or flag of `declared`."""
    parameter, option = declared
    help_text = str(Message(option.help))
    default = parameter.empty if option.is_required_in_shell else parameter.default
    if isinstance(default, tuple):
        default = ",".join(default)

    if option.is_argument:
        info = typer.Argument(metavar=option.metavar, help=help_text)
    else:
        flags = option.flags
        if default is False and not flags:  # an explicit flag suppresses Typer's --no- form
            flags = (OptionName(parameter.name).render("shell"),)
        if option.is_repeatable:
            help_text += " May be repeated."
        info = typer.Option(*flags, metavar=option.metavar, help=help_text)
    annotation: Any = Annotated[_get_shell_type(declared), info]
    return parameter.replace(kind=parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _get_shell_type(declared: DeclaredOption) -> Any:
    """Return the type as which Typer parses `declared`. Paths, tables and lists are all strings."""
    if declared.option.is_repeatable:
        return list[str]
    if declared.option.value_count > 1:
        return GenericAlias(tuple, (str,) * declared.option.value_count)
    members = list_union_members(declared.parameter.annotation)
    return next((scalar for scalar in (bool, int, float) if scalar in members), str)


class StrictCommand(TyperCommand):
    """A command that rejects argument lists which the default parser would silently misread."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse `args`, unless a single-valued option is repeated or an option is followed by extra files.

        In `a.bam --atac b.bam c.bam`, the default parser would pool c.bam with a.bam.
        """
        options_by_flag = {
            flag: option
            for option in self.params
            for flag in option.opts
            if flag.startswith("-") and not getattr(option, "is_flag", False)
        }
        positionals = _scan_positionals(args, options_by_flag)
        counts_by_flag = Counter(flag for _, flag in positionals)
        for argument, flag in positionals:
            if flag is None:
                continue
            is_repeatable = options_by_flag[flag].multiple
            has_other_inputs = counts_by_flag[flag] < len(positionals)
            if has_other_inputs or (is_repeatable and len(positionals) > 1):
                remedy = f"Repeat {flag} for each of its files, or put" if is_repeatable else "Put"
                raise TagclearError(
                    f"{flag} takes one file, so {argument} would count as a main input. {remedy} all the "
                    "main inputs before the options"
                )
        return super().parse_args(ctx, args)


def _scan_positionals(args: list[str], options_by_flag: dict[str, Any]) -> list[tuple[str, str | None]]:
    """Return each positional argument, with the file-valued flag that directly precedes it, if any.

    Raises TagclearError if a single-valued option occurs twice.
    """
    positionals: list[tuple[str, str | None]] = []
    seen_options: set[str] = set()
    preceding_flag = None
    tokens = iter(args)
    for token in tokens:
        option = options_by_flag.get(token.partition("=")[0])
        if option is not None:
            if option.name in seen_options and not option.multiple:
                raise TagclearError(f"{option.opts[0]} is given twice, and takes one value")
            seen_options.add(option.name)
        if token in options_by_flag:
            _, file = split_named_file(next(tokens, ""))
            preceding_flag = token if Path(file).is_file() else None
        elif token.startswith("-"):
            preceding_flag = None
        else:
            positionals.append((token, preceding_flag))
    return positionals
