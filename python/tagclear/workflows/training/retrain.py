"""Retrain the built-in models, and write them to the directory in the first argument (`make models`)."""

import sys
from pathlib import Path

from tagclear.core.marks import MARKS_WITH_MODELS
from tagclear.io.models import write_model
from tagclear.workflows.training.builtin import train_builtin_model

if __name__ == "__main__":
    for mark in MARKS_WITH_MODELS:
        model = train_builtin_model(mark)
        write_model(Path(sys.argv[1]) / f"{mark}.json", model)
        print(mark, model.provenance["held_out"])
