"""Looks up known genome assemblies by name, and identifies them from chromosome lengths.

The tables are bioframe's, but are read directly from its data directory, for two reasons (bioframe 0.8.0):

- With pandas already imported, its public `assembly_info` costs 0.6 s of CPU time for one assembly and 1.0 s
  for all of them, of which 0.5 s is the import. A small run takes about 2 s, and the direct read 0.01 s.
- `assembly_info` returns the danRer10 table for danRer11, and does not offer wuhCor1.
"""

import csv
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tagclear.core.genome import Genome
from tagclear.runtime.errors import TagclearError

_UCSC_NAMES = {
    "grch37": "hg19",
    "grch38": "hg38",
    "t2t": "hs1",
    "chm13": "hs1",
    "grcm38": "mm10",
    "grcm39": "mm39",
}
_MIN_DISTINCTIVE_LENGTH = 1_000_000  # shorter chromosomes can have equal lengths by chance
_MIN_MATCHING_CHROMOSOMES = 3  # fewer could match an assembly by chance
_MAX_UNCOVERED_END_FRACTION = 0.01  # the end of a chromosome is often unsequenced, so it has no reads
_MAX_OVERHANG_BP = 1_000  # how far a read may extend past the end of its chromosome


@cache
def _find_table_paths() -> dict[str, Path]:
    """Return the path of bioframe's sequence table for each assembly name."""
    spec = find_spec("bioframe")
    assert spec is not None and spec.origin is not None
    data_directory = Path(spec.origin).parent / "io" / "data"
    paths = sorted(data_directory.glob("*.seqinfo.tsv"))
    if not paths:
        raise TagclearError(f"found no assembly tables in {data_directory}. Install bioframe 0.8")
    return {path.name.split(".")[0]: path for path in paths}


def _resolve_assembly_name(name: str) -> str:
    """Return the UCSC spelling of `name`, which is case-insensitive and may be a synonym such as GRCh38."""
    key = _UCSC_NAMES.get(name.casefold(), name.casefold())
    for ucsc_name in _find_table_paths():
        if ucsc_name.casefold() == key:
            return ucsc_name
    known_names = ", ".join(_find_table_paths())
    raise TagclearError(f"the genome {name!r} is neither a sizes file nor a known assembly ({known_names})")


@cache
def load_assembly(name: str) -> Genome:
    """Return the assembled nuclear chromosomes of the assembly `name`, with their aliases."""
    ucsc_name = _resolve_assembly_name(name)
    lines = _find_table_paths()[ucsc_name].read_text("utf-8").splitlines()
    lengths = {}
    aliases = {}
    for row in csv.DictReader(lines, delimiter="\t"):
        if row["role"] != "assembled" or row["unit"] != "primary":
            continue
        lengths[row["name"]] = int(row["length"])
        for alias in (row["aliases"] or "").split(","):
            if alias:
                aliases[alias] = row["name"]
    return Genome(lengths, ucsc_name, aliases)


def find_assembly_name(genome: Genome) -> str | None:
    """Return the assembly that `genome` was loaded from, else the first that matches its lengths, or None."""
    name = genome.source.partition(",")[0]
    if name in _find_table_paths():
        return name
    return next(iter(find_assemblies_by_lengths(genome.lengths)), None)


def identify_known_chromosomes(lengths: Mapping[str, int]) -> dict[str, str]:
    """Return a species-prefixed name, such as hg_chr1, for each contig of `lengths` in a known assembly.

    A contig is identified by its accession, or by its length if several contigs match the same assembly.
    """
    prefixed_names = {}
    for name in _find_table_paths():
        reference = load_assembly(name)
        matches = _match_by_accession(lengths, reference) | _match_by_length(lengths, reference)
        for contig, chromosome in matches.items():
            prefixed_names[contig] = f"{name[:2]}_{chromosome}"
    return prefixed_names


def _match_by_accession(lengths: Mapping[str, int], reference: Genome) -> dict[str, str]:
    """Return the chromosome of `reference` for each contig named by an accession, such as NC_000001.11."""
    return {alias: name for alias, name in reference.aliases.items() if "." in alias and alias in lengths}


def _match_by_length(lengths: Mapping[str, int], reference: Genome) -> dict[str, str]:
    """Return the chromosome of `reference` with each contig's length. The result is empty if few match."""
    names_by_length = {
        length: name for name, length in reference.lengths.items() if length > _MIN_DISTINCTIVE_LENGTH
    }
    matches = {
        contig: names_by_length[length] for contig, length in lengths.items() if length in names_by_length
    }
    return matches if len(matches) >= _MIN_MATCHING_CHROMOSOMES else {}


def find_assemblies_by_lengths(lengths: Mapping[str, int]) -> list[str]:
    """Return the assemblies in which at least one chromosome has the same name and length as in `lengths`."""
    genome = Genome(lengths)
    return [name for name in _find_table_paths() if _has_common_chromosome(genome, load_assembly(name))]


def _has_common_chromosome(genome: Genome, reference: Genome) -> bool:
    for contig, length in reference.lengths.items():
        if length > _MIN_DISTINCTIVE_LENGTH:
            chrom = genome.get_chrom_index(contig)
            if chrom >= 0 and genome.sizes[chrom] == length:
                return True
    return False


def find_assemblies_by_read_ends(read_ends: Mapping[str, int]) -> list[str]:
    """Return the assemblies that are consistent with `read_ends`, the end of the last read on each contig."""
    return [name for name in _find_table_paths() if _is_spanned_by_reads(load_assembly(name), read_ends)]


def _is_spanned_by_reads(reference: Genome, read_ends: Mapping[str, int]) -> bool:
    """Return True if `reference` contains all `read_ends`, and half or more are near a chromosome's end."""
    near_end_count = 0
    for contig, read_end in read_ends.items():
        chrom = reference.get_chrom_index(contig)
        if chrom < 0:
            return False
        length = reference.sizes[chrom]
        if read_end > length + _MAX_OVERHANG_BP:
            return False
        if read_end >= (1 - _MAX_UNCOVERED_END_FRACTION) * length:
            near_end_count += 1
    return near_end_count >= max(_MIN_MATCHING_CHROMOSOMES, len(read_ends) / 2)


def require_one_assembly(candidates: Mapping[str, list[str]]) -> None:
    """Raise TagclearError if an input has no candidate assembly in common with the first identified input.

    `candidates` maps each input's label to its possible assemblies. An input with none is not checked.
    """
    identified = [(label, names) for label, names in candidates.items() if names]
    if not identified:
        return
    first_label, first_names = identified[0]
    for label, names in identified[1:]:
        if set(names).isdisjoint(first_names):
            raise TagclearError(
                f"by their chromosome lengths, {first_label} is on {first_names[0]} but {label} is on "
                f"{names[0]}. Align or lift over all inputs to one assembly"
            )
