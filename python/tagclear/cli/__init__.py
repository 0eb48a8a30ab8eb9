"""The command line. Each command parses its options and calls the public function of the same options."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import typer

import tagclear
from tagclear.cli import models
from tagclear.options.commands import COMMANDS
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import COMMAND_FUNCTIONS, OptionName
from tagclear.runtime.progress import console

SIGNAL_EXIT_OFFSET = 128  # shells report death by signal N as exit status 128 + N


def _call_function(command: str, /, **arguments: Any) -> None:
    """Call the function of `command`. Its module is imported only now, which keeps `--help` fast."""
    if command == "demo":
        from tagclear.workflows.study.demo import run_demo

        run_demo(**arguments)
    else:
        getattr(tagclear, COMMAND_FUNCTIONS[command])(**arguments)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"tagclear {tagclear.__version__}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Remove open-chromatin bias from CUT&Tag, and make samples comparable across marks."""


def build_app(arguments: Sequence[str] | None = None) -> typer.Typer:
    """Return the application. Given `arguments`, only the command that they name gets its options."""
    root = typer.Typer(
        callback=_parse_global_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    groups = {
        "models": models.build_app(),
        "simulate": typer.Typer(no_args_is_help=True, help="Simulate inputs, with their ground truth."),
    }
    for name, command in COMMANDS.items():
        words = name.split()
        parent = groups.get(words[0], root)
        if arguments is None or set(words) <= set(arguments):
            from tagclear.cli.command import StrictCommand, make_callback

            callback = make_callback(name, command.import_options_class(), partial(_call_function, name))
            parent.command(words[-1], cls=StrictCommand, help=command.summary)(callback)
        else:
            parent.command(words[-1], help=command.summary)(lambda: None)  # only listed, never invoked
    for name, group in groups.items():
        root.add_typer(group, name=name)
    return root


def _exit_on_signal(signal_number: int, frame: Any) -> None:
    sys.exit(SIGNAL_EXIT_OFFSET + signal_number)  # unwinds the stack, which removes partial output


def main() -> None:
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # otherwise idle BLAS threads busy-wait
    console.interface = "shell"
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        app = build_app(sys.argv[1:])
        app(prog_name="tagclear")
    except TagclearError as error:
        sys.exit(f"Error: {error.message}")
    except OSError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        flag = OptionName("threads").render("shell")
        sys.exit(f"Error: out of memory. Lower {flag}, or use a machine with more memory")
    finally:
        gc.freeze()  # skips the garbage collection of all imported modules at exit
