"""The summary and the options class of each command. Listing the commands imports no options class."""

from importlib import import_module
from typing import NamedTuple


class Command(NamedTuple):
    """A command's options class, written "module:class" relative to this package, and its help text."""

    options_path: str
    summary: str

    def import_options_class(self) -> type:
        module_name, class_name = self.options_path.split(":")
        return getattr(import_module(f"{__package__}.{module_name}"), class_name)


COMMANDS = {
    "demo": Command("study:DemoOptions", "Simulate a small study and run every step on it, offline."),
    "run": Command(
        "study:RunStudyOptions",
        "Process a sample sheet into peaks, normalized matrices, differential regions and a report.",
    ),
    "differential": Command(
        "study:DifferentialMarksOptions", "Find the regions of a study in which a mark changed."
    ),
    "plot": Command("study:PlotLocusOptions", "Plot a region or a gene, before and after correction."),
    "correct": Command("bulk:CorrectBulkOptions", "Remove open-chromatin bias from a bulk CUT&Tag library."),
    "correct-cells": Command(
        "cells:CorrectCellsOptions", "Remove open-chromatin bias from single cells, and cluster them."
    ),
    "peaks": Command("bulk:CallPeaksOptions", "Call peaks, without writing tracks."),
    "qc": Command("bulk:BiasQcOptions", "Report the fraction of a library that is bias."),
    "count": Command("cells:CountRegionsOptions", "Make a region × mark matrix from reads or tracks."),
    "normalize": Command(
        "normalization:NormalizeMarksOptions", "Make samples comparable, across all their marks at once."
    ),
    "evaluate": Command(
        "normalization:EvaluateNormalizationOptions",
        "Measure how comparable samples are, without normalizing them.",
    ),
    "compare": Command(
        "normalization:CompareNormalizationsOptions", "Compare normalization methods on your own samples."
    ),
    "matrix-peaks": Command(
        "normalization:CallMatrixPeaksOptions", "Call peaks or differential regions among a matrix's rows."
    ),
    "train": Command("training:TrainModelOptions", "Train and cross-validate a model for any mark."),
    "models evaluate": Command(
        "training:EvaluateModelOptions", "Evaluate a model or a score track, genome-wide."
    ),
    "simulate bulk": Command(
        "simulate:SimulateBulkOptions", "Simulate a biased CUT&Tag library and its ATAC library."
    ),
    "simulate cells": Command(
        "simulate:SimulateCellsOptions",
        "Simulate single-cell CUT&Tag of several cell types, and their pooled ATAC.",
    ),
    "simulate marks": Command(
        "simulate:SimulateMarksOptions", "Simulate region × mark matrices with technical distortions."
    ),
}
