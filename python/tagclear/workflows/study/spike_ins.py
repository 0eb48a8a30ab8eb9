"""Determines each library's spike-in factor, from the sample sheet or from its spike-in reads."""

from typing import Any, NamedTuple

from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import OptionName
from tagclear.runtime.progress import Reporter
from tagclear.workflows.study.library import StudyLibrary

FACTOR_NUMERATOR = 10_000  # a factor is this constant divided by the number of spike-in fragments
MIN_SPIKE_IN_FRAGMENTS = 10  # gives a factor with a Poisson error of about 30%
RECOMMENDED_SPIKE_IN_FRAGMENTS = 400  # gives a factor with a Poisson error of 5%
MAX_LISTED_CONTIGS = 10  # in one message


class _SpikeInCount(NamedTuple):
    """The number of spike-in fragments of a library."""

    library: StudyLibrary
    fragment_count: int


def check_scaling_options(libraries: list[StudyLibrary], single_reference: bool) -> None:
    """Raise TagclearError if more than one of scale factors, a spike-in and `single_reference` is set."""
    has_scale_factors = any(library.scale_factor for library in libraries)
    has_spike_in = any(library.spike_in_contigs for library in libraries)
    if has_scale_factors and has_spike_in:
        raise TagclearError(
            "the sheet's scale_factor column conflicts with the factors from the spike-in; leave out one"
        )
    if single_reference and (has_scale_factors or has_spike_in):
        raise TagclearError(
            t"{OptionName('single_reference')} would undo the spike-in's factors; leave out one of the two"
        )


def assign_spike_in_factors(
    libraries: list[StudyLibrary], summaries: list[dict[str, Any]], reporter: Reporter
) -> None:
    """Set the `spike_in_factor` of `libraries` from their task `summaries`.

    That factor multiplies filtered reads. A sheet's `scale_factor` multiplies raw counts, so it is increased
    by the ratio of raw to filtered reads, to compensate for the removed duplicates.
    """
    counts = []
    for library, summary in zip(libraries, summaries, strict=True):
        if library.scale_factor:
            read_counts = summary["cuttag"]
            library.spike_in_factor = library.scale_factor * read_counts["raw"] / read_counts["kept"]
        if library.spike_in_contigs:
            counts.append(_SpikeInCount(library, summary["spike_in"]))
    _require_spike_in_reads(counts, summaries)

    unscalable_marks = {library.mark for library in libraries if not library.spike_in_contigs}
    unscalable_marks |= {library.mark for library, count in counts if count < MIN_SPIKE_IN_FRAGMENTS}
    for library, count in counts:
        library.spike_in_factor = None if library.mark in unscalable_marks else FACTOR_NUMERATOR / count
    unscaled_marks = dict.fromkeys(library.mark for library, _ in counts if library.mark in unscalable_marks)
    if unscaled_marks:
        reporter.warn(
            f"the spike-in is not used for {format_examples(unscaled_marks)}: each has a library with fewer "
            f"than {MIN_SPIKE_IN_FRAGMENTS} spike-in fragments. A global change in such a mark would not be "
            "detected."
        )
    _warn_about_undeclared_spike_in(libraries, summaries, reporter)
    _warn_about_imprecise_factors(counts, reporter)


def _require_spike_in_reads(counts: list[_SpikeInCount], summaries: list[dict[str, Any]]) -> None:
    """Raise TagclearError if a spike-in is declared, but no library has a read on its contigs."""
    if not counts or any(count for _, count in counts):
        return
    patterns = counts[0].library.spike_in_contigs
    contigs = dict.fromkeys(name for summary in summaries for name in summary["cuttag"]["contigs_dropped"])
    raise TagclearError(
        t"no read lies on a contig that matches {OptionName('spike_in')} ({format_examples(patterns)}). "
        t"Besides the host's contigs, the libraries have {format_examples(contigs, MAX_LISTED_CONTIGS)}"
    )


def _warn_about_imprecise_factors(counts: list[_SpikeInCount], reporter: Reporter) -> None:
    imprecise_libraries = [
        f"{library.name} ({count})"
        for library, count in counts
        if library.spike_in_factor and count < RECOMMENDED_SPIKE_IN_FRAGMENTS
    ]
    if imprecise_libraries:
        reporter.warn(
            "these libraries have too few spike-in fragments to estimate their scale factor within 5%: "
            f"{format_examples(imprecise_libraries)}. The differential test accounts for this uncertainty."
        )


def _warn_about_undeclared_spike_in(
    libraries: list[StudyLibrary], summaries: list[dict[str, Any]], reporter: Reporter
) -> None:
    """Warn if several conditions are compared without a spike-in, though all libraries have exogenous reads.

    Such reads are not used by default: carry-over DNA from the enzyme is a valid spike-in only if the cells
    were counted.
    """
    if len({library.condition for library in libraries}) < 2:
        return
    if any(library.spike_in_factor or library.spike_in_contigs for library in libraries):
        return
    exogenous_counts = [summary["other_genomes"] for summary in summaries]
    if all(sum(counts.values()) >= MIN_SPIKE_IN_FRAGMENTS for counts in exogenous_counts):
        contigs = sorted({contig for counts in exogenous_counts for contig in counts})
        reporter.warn(
            t"every library has reads from another genome, on {format_examples(contigs)}. If that is a "
            t"spike-in, declare it with {OptionName('spike_in')}; otherwise a global change in a mark will "
            t"not be detected."
        )
