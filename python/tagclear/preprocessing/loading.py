"""Reads a command's libraries, and assigns them to one genome."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tagclear.core.genome import Genome, Intervals
from tagclear.core.regions import Regions
from tagclear.io.tables.regions import read_regions
from tagclear.options import defaults
from tagclear.options.reads import InputOptions, ReadOptions
from tagclear.options.types import GenomeSource
from tagclear.preprocessing.genomes import load_genome, resolve_genome
from tagclear.preprocessing.reads.filtering import FilteredReads
from tagclear.preprocessing.reads.formats import has_site_list_format
from tagclear.preprocessing.reads.library import Library, read_library
from tagclear.preprocessing.reads.spike_ins import extract_spike_in, match_contigs
from tagclear.runtime.errors import require_choice
from tagclear.runtime.messages import OptionName
from tagclear.runtime.run import Run
from tagclear.runtime.sources import Source, Sources, to_list


@dataclass(frozen=True)
class Loader:
    """The read options, genome and blacklists that all of a command's libraries share.

    A `genome` of None is inferred from the libraries. `spike_in` holds contig names or glob patterns.
    """

    options: ReadOptions
    atac_format: str
    genome: Genome | None
    blacklists: list[Regions]
    spike_in: tuple[str, ...] = ()

    @classmethod
    def from_read_options(
        cls, options: ReadOptions, atac_format: str, genome: GenomeSource, blacklist: Sources | None, run: Run
    ) -> Loader:
        """Return the loader for `options`, with `genome` and `blacklist` read."""
        # A study's summary has these keys, although its formats are sheet columns and not options.
        run.record_settings(format=options.format, atac_format=atac_format)
        sources = [] if blacklist is None else to_list(blacklist)
        blacklists = [read_regions(source, on_warning=run.reporter.warn) for source in sources]
        atac_format = require_choice(
            "atac_format", atac_format, (*defaults.FORMATS, defaults.SITE_LIST_FORMAT)
        )
        return cls(options, atac_format, load_genome(genome), blacklists)

    @classmethod
    def from_options(cls, options: InputOptions, run: Run) -> Loader:
        """Return the loader for a command's `options`, with its genome and blacklists read."""
        return cls.from_read_options(
            ReadOptions.from_options(options), options.atac_format, options.genome, options.blacklist, run
        )

    def with_spike_in(self, spike_in: tuple[str, ...]) -> Loader:
        """Return a loader that removes the contigs matching `spike_in` from its libraries and its genome."""
        genome = self.genome
        spike_in_contigs = set(match_contigs(genome.names, spike_in)) if genome else set()
        if genome and spike_in_contigs:
            lengths = {name: size for name, size in genome.lengths.items() if name not in spike_in_contigs}
            aliases = {alias: name for alias, name in genome.aliases.items() if name in lengths}
            genome = replace(genome, lengths=lengths, aliases=aliases)
        return replace(self, genome=genome, spike_in=spike_in)

    def read_library(self, role: str, sources: Sources, run: Run, keep_barcodes: bool = False) -> Library:
        """Return the pooled `sources`, with their barcodes if `keep_barcodes` is True.

        The roles CUT&Tag and IgG require reads, and reject a coverage track.
        """
        options = self.options.with_format(self._get_format(role))
        library = read_library(sources, options, run.threads, run.reporter, keep_barcodes)
        if role in ("CUT&Tag", "IgG"):
            library.require_reads(role)
        if self.spike_in:
            library.spike_in_count = extract_spike_in(library, self.spike_in)
        return library

    def _get_format(self, role: str) -> str:
        """Return the format requested for `role`. The `format` option applies only to the main input."""
        if role in ("ATAC", "openness"):
            return self.atac_format
        if role in ("IgG", "other"):
            return defaults.FORMAT
        return self.options.format

    def split_proxies(self, proxies: Sources | None, run: Run) -> tuple[Regions | None, list[Any] | None]:
        """Return the sites that the files of `proxies` list, and the files that hold reads or a track."""
        if proxies is None:
            return None, None
        site_lists: list[Any] = []
        read_sources: list[Any] = []
        for source in to_list(proxies):
            if self._is_site_list(source):
                site_lists.append(source)
            else:
                read_sources.append(source)
        if not site_lists:
            return None, read_sources
        sites = Regions.from_parts(
            [read_regions(source, on_warning=run.reporter.warn) for source in site_lists]
        )
        run.reporter.record_decision(
            t"{sites.label} is read as a list of {len(sites.intervals):,} open sites. If it holds reads, "
            t"name its format with {OptionName('atac_format')}, or in a sheet's atac_format column."
        )
        return sites, read_sources or None

    def _is_site_list(self, source: Source) -> bool:
        if self.atac_format == defaults.FORMAT:
            return has_site_list_format(source)
        return self.atac_format == defaults.SITE_LIST_FORMAT

    def assign_genome(
        self, libraries: Mapping[str, Library], requested_contigs: Iterable[str] = ()
    ) -> dict[str, FilteredReads]:
        """Return the filtered reads of `libraries` on one genome, under the same keys.

        The contigs in `requested_contigs` are added to the genome for counting, even if they are not the
        host's.
        """
        genome = resolve_genome(self.genome, libraries, requested_contigs)
        blacklists = [regions.require_genome_intervals(genome) for regions in self.blacklists]
        blacklist = Intervals.from_parts(blacklists) if blacklists else None
        return {name: FilteredReads(library, genome, blacklist) for name, library in libraries.items()}

    def load_reads(self, sources: Mapping[str, Sources | None], run: Run) -> dict[str, FilteredReads]:
        """Return the filtered reads of `sources` on one genome, by role. Omit roles whose value is None."""
        libraries = {
            role: self.read_library(role, files, run) for role, files in sources.items() if files is not None
        }
        return self.assign_genome(libraries)
