"""Loads a genome by name or from a sizes file, or infers it from the input libraries."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tagclear.core.genome import BIN_SIZE, Genome, normalize_contig_name, sort_names_naturally
from tagclear.core.hosts import Contig, classify_contigs
from tagclear.core.limits import MAX_CONTIGS, MAX_COORDINATE
from tagclear.io.assemblies import (
    find_assemblies_by_lengths,
    find_assemblies_by_read_ends,
    identify_known_chromosomes,
    load_assembly,
    require_one_assembly,
)
from tagclear.io.tables.table import open_table
from tagclear.preprocessing.reads.library import Library
from tagclear.runtime.errors import TagclearError, format_examples, require_count
from tagclear.runtime.messages import OptionName
from tagclear.runtime.sources import Source, expand_path, get_source_path, is_path

# Outside these fractions of the reads, the host is ambiguous and the user must name the genome.
MAX_UNKNOWN_FRACTION = 0.2  # of the reads on host and unknown contigs
MIN_HOST_FRACTION = 0.2  # of the reads on host contigs and on those of another genome
# A header with up to this many host contigs keeps those without reads, so that samples get the same genome.
MAX_CONTIGS_TO_KEEP_EMPTY = 100
END_MARGIN = 3 * BIN_SIZE  # bp past the last read, so that every bin whose window it overlaps exists
MAX_PARSED_LENGTH = 2**62  # keeps the conversion to int64 from overflowing


class _ContigSelection(NamedTuple):
    """A subset of one library's contigs."""

    library: Library
    contigs: list[str]


def load_genome(source: Any) -> Genome | None:
    """Return the genome that `source` names or lists, without organelles and spike-ins; None for None."""
    if source is None:
        return None
    genome = _parse_genome(source)
    if len(genome.lengths) > MAX_CONTIGS or genome.sizes.max(initial=0) > MAX_COORDINATE:
        raise TagclearError(
            f"the genome is over the limit of {MAX_CONTIGS:,} contigs of {MAX_COORDINATE:,} bp"
        )
    contigs = {name: Contig(size, True) for name, size in genome.lengths.items()}
    kinds = classify_contigs(contigs, identify_known_chromosomes(genome.lengths))
    excluded_kinds = {"organelle"}
    if "host" in kinds.values():
        excluded_kinds |= {"spike-in", "other genome"}
    lengths = {name: size for name, size in genome.lengths.items() if kinds[name] not in excluded_kinds}
    aliases = {alias: name for alias, name in genome.aliases.items() if name in lengths}
    return Genome(lengths, genome.source, aliases)


def _parse_genome(source: Any) -> Genome:
    """Return the genome for a Genome, a table or file of sizes, a mapping, or an assembly's name."""
    if isinstance(source, Genome):
        return source
    if hasattr(source, "columns"):
        has_name_column = source.shape[1] > 1
        return _read_sizes(source.reset_index(drop=has_name_column))
    if not is_path(source):
        sizes = dict(source).items()
        return Genome({str(name): require_count(f"the length of {name}", size) for name, size in sizes})
    if expand_path(source).exists() and not Path(source).is_dir():
        return _read_sizes(source)
    return load_assembly(str(source))


def _read_sizes(source: Source) -> Genome:
    """Return the genome in a table whose first two columns are the chromosome and its length."""
    with open_table(source, label="the genome") as table:
        columns = table.layout.get_value_columns(-1)
        if len(columns) < 2:
            raise TagclearError(f"{table.label} requires two columns: the chromosome and its length")
        table.requires_integers = True
        rows = table.read_columns(columns[:1], columns[1:2])
    names = rows.text[0].to_pylist()
    sizes = rows.numbers[0].clip(max=MAX_PARSED_LENGTH).astype(int)
    lengths: dict[str, int] = {}
    for name, size in zip(names, sizes.tolist(), strict=True):
        lengths.setdefault(name, size)
    first_sizes = [lengths[name] for name in names]
    table.validate_rows(rows, sizes < 1, "a chromosome's length must be positive")
    table.validate_rows(rows, sizes != first_sizes, "this chromosome has another length in an earlier row")
    return Genome(lengths, get_source_path(source) or "given")


def resolve_genome(
    user_genome: Genome | None, libraries: Mapping[str, Library], requested_contigs: Iterable[str] = ()
) -> Genome:
    """Return `user_genome`, or else the genome inferred from `libraries`, which are keyed by role.

    The genome and all libraries must share a chromosome. Any other of the `requested_contigs` that a
    library has is added, and marked as outside the host.
    """
    candidates = {}
    for role, library in libraries.items():
        is_in_memory = library.label.startswith("the ")
        candidates[role if is_in_memory else library.label] = _find_candidate_assemblies(library)
    genome_candidates = {"the genome": find_assemblies_by_lengths(user_genome.lengths)} if user_genome else {}
    require_one_assembly(genome_candidates | candidates)
    genome = user_genome or _infer_genome(list(libraries.values()), list(candidates.values()))
    _require_shared_chromosome(genome, libraries, is_user_genome=bool(user_genome))

    missing_names = {
        normalize_contig_name(contig) for contig in requested_contigs if genome.get_chrom_index(contig) < 0
    }
    selections = [
        _ContigSelection(
            library, [name for name in library.kinds if normalize_contig_name(name) in missing_names]
        )
        for library in libraries.values()
    ]
    added_lengths = _infer_lengths(selections)
    return replace(
        genome, lengths={**genome.lengths, **added_lengths}, non_host_contigs=frozenset(added_lengths)
    )


def _require_shared_chromosome(
    genome: Genome, libraries: Mapping[str, Library], is_user_genome: bool
) -> None:
    """Raise TagclearError unless all `libraries` have rows on one chromosome of `genome`."""
    contigs_by_role = {role: library.get_last_positions() for role, library in libraries.items()}
    chrom_sets = [set(map(genome.get_chrom_index, contigs)) - {-1} for contigs in contigs_by_role.values()]
    if set.intersection(*chrom_sets):
        return
    descriptions = [
        f"{role} ({libraries[role].label}) has {format_examples(sort_names_naturally(contigs))}"
        for role, contigs in contigs_by_role.items()
    ]
    if is_user_genome:
        descriptions.append(f"the genome ({genome.source}) has {format_examples(genome.names)}")
    raise TagclearError(f"no chromosome is shared: {'; '.join(descriptions)}")


def _list_host_contigs(library: Library) -> list[str]:
    return [name for name, kind in library.kinds.items() if kind == "host"]


def _find_candidate_assemblies(library: Library) -> list[str]:
    """Return the known assemblies that match the header of `library`, or else its last read positions."""
    lengths = library.get_last_positions() | library.lengths
    host_lengths = {name: lengths[name] for name in _list_host_contigs(library)}
    if library.lengths:
        return find_assemblies_by_lengths(host_lengths)
    exact_matches = find_assemblies_by_lengths(host_lengths) if library.has_exact_ends else []
    return exact_matches or find_assemblies_by_read_ends(host_lengths)


def _infer_lengths(selections: list[_ContigSelection]) -> dict[str, int]:
    """Return the length of each selected contig: from a header, or else just past its last read.

    Each contig is spelled as in the first library that has it.
    """
    spellings: dict[str, str] = {}
    inferred_lengths: dict[str, int] = {}
    header_lengths: dict[str, int] = {}
    for library, contigs in selections:
        last_positions = library.get_last_positions()
        for contig in sorted(contigs, reverse=True):
            name = spellings.setdefault(normalize_contig_name(contig), contig)
            length = last_positions.get(contig, 0)
            if not library.has_exact_ends:
                bin_count = -(-length // BIN_SIZE)
                length = bin_count * BIN_SIZE + END_MARGIN
            inferred_lengths[name] = max(inferred_lengths.get(name, 0), length)
            if contig in library.lengths:
                header_lengths.setdefault(name, library.lengths[contig])
    return inferred_lengths | header_lengths


def _count_reads_by_contig(library: Library, kind: str) -> Counter[str]:
    """Return the read count of each non-empty contig of `library` that is classified as `kind`."""
    counts = zip(library.contigs, library.counts.tolist(), strict=False)
    return Counter({contig: count for contig, count in counts if count and library.kinds[contig] == kind})


def _require_unambiguous_host(library: Library) -> None:
    """Raise TagclearError if too many reads of `library` are on contigs that may be of another species."""
    if library.is_signal or library.has_exact_ends:
        return
    host_count = _count_reads_by_contig(library, "host").total()
    unknown = _count_reads_by_contig(library, "unknown")
    exogenous = _count_reads_by_contig(library, "other genome")
    has_many_unknown = unknown.total() > MAX_UNKNOWN_FRACTION * (host_count + unknown.total())
    has_few_host = host_count < MIN_HOST_FRACTION * (host_count + exogenous.total())
    if has_many_unknown or has_few_host:
        ambiguous = unknown + exogenous
        fraction = ambiguous.total() / (host_count + ambiguous.total())
        ambiguous_names = format_examples(name for name, _ in ambiguous.most_common())
        host_names = format_examples(sort_names_naturally(_list_host_contigs(library)), 3)
        raise TagclearError(
            t"{library.label} has {fraction:.0%} of its reads on {ambiguous_names}, which may or may not be "
            t"of the same species as {host_names}. Give {OptionName('genome')}: the host's assembly, or a "
            t"sizes file of its chromosomes"
        )


def _infer_genome(libraries: list[Library], candidates: list[list[str]]) -> Genome:
    """Return the host chromosomes of all `libraries`, or the complete assembly if they identify one.

    `candidates` holds the names of the assemblies that match each library.
    """
    excluded_contigs = {
        name
        for library in libraries
        for name, kind in library.kinds.items()
        if kind not in ("host", "other genome")
    }
    selections = []
    exact_names: set[str] = set()
    for library in libraries:
        _require_unambiguous_host(library)
        contigs = [name for name in _list_host_contigs(library) if name not in excluded_contigs]
        if library.lengths or library.bigwig:
            exact_names.update(map(normalize_contig_name, contigs))
        if len(contigs) > MAX_CONTIGS_TO_KEEP_EMPTY:
            last_positions = library.get_last_positions()
            contigs = [name for name in contigs if name in last_positions]
        selections.append(_ContigSelection(library, contigs))

    lengths = _infer_lengths(selections)
    source = "inferred from the input"
    is_exact = all(normalize_contig_name(name) in exact_names for name in lengths)
    candidate_sets = [set(names) for names in candidates if names]
    shared_candidates = set.intersection(*candidate_sets) if candidate_sets else set()
    if len(shared_candidates) == 1 and not is_exact:
        known_assembly = load_assembly(shared_candidates.pop())
        exact_lengths = {
            name: size for name, size in lengths.items() if normalize_contig_name(name) in exact_names
        }
        assembly_lengths = _respell_assembly(known_assembly, list(lengths))
        lengths = assembly_lengths | exact_lengths
        source = f"{known_assembly.source}, as the input shows"
        assembly_names = set(map(normalize_contig_name, assembly_lengths))
        is_exact = all(normalize_contig_name(name) in assembly_names for name in lengths)
    sorted_lengths = {name: lengths[name] for name in sort_names_naturally(lengths)}
    return Genome(sorted_lengths, source, has_exact_lengths=is_exact)


def _respell_assembly(known_assembly: Genome, input_names: list[str]) -> dict[str, int]:
    """Return the chromosome lengths of `known_assembly`, named in the style of `input_names`."""
    names_by_index = {known_assembly.get_chrom_index(name): name for name in input_names}
    if -1 in names_by_index:
        raise TagclearError(
            t"one input is on {known_assembly.source}, but another has {names_by_index[-1]}, which "
            t"{known_assembly.source} lacks. If they are of one species, give {OptionName('genome')}"
        )
    has_prefix = any(name.casefold().startswith("chr") for name in input_names)
    lengths = {}
    for index, (name, length) in enumerate(known_assembly.lengths.items()):
        default_name = name if has_prefix else name.removeprefix("chr")
        lengths[names_by_index.get(index, default_name)] = length
    return lengths
