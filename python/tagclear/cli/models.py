"""`models list` and `models download`, which have no counterpart in the Python API."""

import typer

from tagclear.core.marks import MARKS_WITH_MODELS

TRAINING_DATA = {"published": "real K562 libraries", "builtin": "simulation"}


def build_app() -> typer.Typer:
    """Return the `models` group, with its `list` and `download` commands."""
    app = typer.Typer(no_args_is_help=True, help="List, download or evaluate PATTY models.")
    app.command("list")(list_models)
    app.command("download")(download_published_models)
    return app


def list_models() -> None:
    """Show each model, and whether it is available offline."""
    from tagclear.io.models import is_downloaded

    for source, training_data in TRAINING_DATA.items():
        for mark in MARKS_WITH_MODELS:
            status = "ready" if source == "builtin" or is_downloaded(mark) else "not downloaded"
            print(f"{source:<11}{mark:<10}{status:<16}trained on {training_data}")


def download_published_models() -> None:
    """Download the published models (AGPL-3.0) into TAGCLEAR_MODELS, or the user's cache."""
    from tagclear.preprocessing.models import download_models

    print(f"The published models are in {download_models()}")
