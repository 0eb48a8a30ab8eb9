"""Counts a spike-in's reads with the host's filters, and removes them from the library."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import numpy as np

from tagclear.core.hosts import is_organelle
from tagclear.core.reads import Reads
from tagclear.preprocessing.reads.duplicates import compute_sort_order, remove_duplicates
from tagclear.preprocessing.reads.library import Library

EXOGENOUS_KINDS = ("spike-in", "other genome")


def match_contigs(contigs: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Return the `contigs` that equal one of `patterns`, or match it as a glob pattern."""
    return [name for name in contigs if name in patterns or any(fnmatchcase(name, glob) for glob in patterns)]


def count_exogenous_reads(library: Library) -> dict[str, int]:
    """Return the row count of each contig of `library` that is classified as a spike-in or another genome."""
    row_counts = {library.contigs[code]: int(library.counts[code]) for code in np.flatnonzero(library.counts)}
    return {name: count for name, count in row_counts.items() if library.kinds[name] in EXOGENOUS_KINDS}


def extract_spike_in(library: Library, patterns: Sequence[str]) -> int:
    """Remove the contigs that match `patterns` from `library`, and return their fragment count.

    As for the host, an organelle is not counted, unless `patterns` contains its exact name.
    """
    spike_in_contigs = set(match_contigs([*library.contigs, *library.lengths], patterns))
    fragment_count = 0
    for code in np.flatnonzero(library.counts).tolist():
        name = library.contigs[code]
        if name not in spike_in_contigs:
            continue
        if not library.is_signal and (name in patterns or not is_organelle(name)):
            fragment_count += _count_fragments(library, code)
        library.dropped["spike_in"] += int(library.counts[code])
        library.counts[code] = 0
    library.lengths = {name: size for name, size in library.lengths.items() if name not in spike_in_contigs}
    return fragment_count


def _count_fragments(library: Library, code: int) -> int:
    """Return the number of fragments on the contig `code`, after any removal of duplicates."""
    reads = Reads(*library.spool.get([code]))
    order = compute_sort_order(reads.start)
    if order is not None:
        reads = reads.select_rows(order)
    if library.needs_deduplication:
        reads = remove_duplicates(reads)
    return len(reads.start)
