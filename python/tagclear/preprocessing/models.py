"""Selects, loads and validates PATTY models."""

from pathlib import Path

from tagclear.core.marks import MARKS_WITH_MODELS, find_mark, format_mark_suggestion
from tagclear.core.model import Model
from tagclear.io import models as model_files
from tagclear.options.declaration import expand_options
from tagclear.options.training import LoadModelOptions
from tagclear.options.types import ModelSource
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import CommandName, OptionName
from tagclear.runtime.progress import Reporter
from tagclear.runtime.sources import expand_path

MODEL_KINDS = ("published", "builtin")


@expand_options(LoadModelOptions)
def load_model(options: LoadModelOptions) -> Model:
    """Load a PATTY model. `mark` is required unless `model` is a file or a directory.

    Returns
    -------
    Model
        A value for the `model` parameter of any function.

    Examples
    --------
    >>> tagclear.load_model("builtin", "h3k27AC").mark
    'H3K27ac'
    """
    model = options.model
    if isinstance(model, Model):
        return model
    if model not in MODEL_KINDS:
        path = expand_path(model)
        if path.is_dir():
            path /= model_files.MODEL_FILE
        return model_files.read_model(path, str(model))
    mark_name = _require_modelled_mark(options.mark, str(model))
    if model == "published":
        return model_files.read_published_model(mark_name)
    return model_files.read_builtin_model(mark_name)


def _require_modelled_mark(mark: str | None, model_kind: str) -> str:
    """Return the canonical name of `mark`, which must have a published or built-in model."""
    mark_name = find_mark(mark).name
    if mark_name in MARKS_WITH_MODELS:
        return mark_name
    if mark is None:
        raise TagclearError(
            t"name the mark with {OptionName('mark')}, such as {MARKS_WITH_MODELS[0]}, or give your own "
            t"{OptionName('model')}"
        )
    raise TagclearError(
        t"there is no {model_kind} model for {mark}{format_mark_suggestion(mark)}. There are models for "
        t"{', '.join(MARKS_WITH_MODELS)}. The fitted correction of a bulk library needs none. To "
        t"score another mark, "
        t"train a model with {CommandName('train')} and give it as {OptionName('model')}"
    )


def resolve_model(model: ModelSource, mark: str | None, reporter: Reporter) -> Model:
    """Return the loaded `model`, and report if it was trained on simulation or for a different `mark`."""
    loaded_model = load_model(model, mark)
    if loaded_model.source == "builtin":
        reporter.record_decision(
            f"The built-in {loaded_model.mark} model is trained on simulation; no real library has "
            "validated it."
        )
    if mark is not None and loaded_model.mark.casefold() != mark.strip().casefold():
        reporter.warn(f"the model was trained for {loaded_model.mark}, and is used for {mark} as requested.")
    return loaded_model


def require_two_channel_linear_model(model: Model, operation: str) -> None:
    """Raise TagclearError unless `model` is logistic in CUT&Tag and ATAC. `operation` names the operation."""
    if set(model.weights) != {"cuttag", "atac"}:
        raise TagclearError(
            t"{operation} needs a logistic model on CUT&Tag and ATAC. Other models work with "
            t"{CommandName('correct')}"
        )


def download_models() -> Path:
    """Download each published model that is missing, and return the directory that holds them."""
    for mark in MARKS_WITH_MODELS:
        model_files.read_published_model(mark)
    return model_files.get_published_path(MARKS_WITH_MODELS[0]).parent
