"""Classifies contigs as host nuclear chromosomes, organelles, spike-ins or unplaced scaffolds.

The chromosomes of one species follow one naming scheme: Arabic numerals, arms as in Drosophila, or Roman
numerals as in yeast and C. elegans, often with the species as a prefix or suffix. One scheme is the host's.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tagclear.core.genome import normalize_contig_name

ContigKind = Literal["host", "organelle", "spike-in", "other genome", "unplaced", "unknown"]

_SPECIES = (
    r"(?:hg|mm|dm|rn|ce|hs|grc[a-z]|bdgp|saccer|danrer|galgal|tair)\d[\d.]*"
    r"|human|mouse|fly|dm|dmel|dros\w*|yeast|host"
)
_CHROMOSOME = r"\d{1,2}[a-z]?|[23][lr]het|[xy]het|[a-f][1-4]|[xyzw]\d?|[xvi]{1,5}|lg\w{1,3}|mt?|pt|cp?"
# With a "chr" prefix, any affix counts as a species. Without one, the affix must be a known species.
_NAME_PATTERNS = [
    re.compile(
        rf"(?P<before>.*?[_.:|-]|)(?P<prefix>chr(?:omosome)?_?)(?P<token>{_CHROMOSOME})(?P<after>[_.:|-].+|)"
    ),
    re.compile(
        rf"(?P<before>(?:{_SPECIES})[_.:|-]+|)(?P<prefix>)(?P<token>{_CHROMOSOME})"
        rf"(?P<after>[_.:|-]+(?:{_SPECIES})|)"
    ),
]
_ORGANELLE_PATTERN = re.compile(
    r"mito|mtdna|chloro|plast|pltd|(?<![a-z])(chr)?mt(?![a-z])|^(j01415|ay172335|kj947872)"
    r"|^nc_0(12920|01807|05089|01665|02333|24511|01709|01328|01224|37304|01284|00932|01323|40902|53523)"
)
_ORGANELLE_TOKENS = ("m", "mt", "pt", "cp", "c")
_SPIKE_IN_PATTERN = re.compile(
    r"spike|e[._ -]?coli|escherichia|mg1655|lambda|phix|ebv|puc19"
    r"|^(chr)?(u00096|nc_000913|nc_001416|j02459|nc_001422|ercc)"
)
_SPIKE_IN_LENGTHS = (4_641_652, 4_639_675, 4_686_137, 4_558_953, 48_502, 5_386)  # E. coli, lambda, phiX
_BACTERIAL_NAMES = ("chromosome", "chr")  # Ensembl's name for a bacterial chromosome
_UNPLACED_PATTERN = re.compile(
    r"^(chr)?(un|u$|uextra)|_(random|alt|fix|hap\d*|decoy|unloc\w*)($|_)"
    r"|^(gl|ki|jh|kn|kq|kv|kz|kb|ml|mu)\d{6}|^n[tw]_\d|^hla-|^hs37d5"
    r"|[_.-](gl|ki|jh)\d{6}|^2110000\d+$|mapped_scaffold"
)
_FLY_ARM_PATTERN = re.compile(r"[23][lr](het)?")
_AMBIGUOUS_TOKENS = ("x", "y", "z", "w", "xhet", "yhet", "4")  # these occur in more than one numbering system

# Numbering systems, in descending order of the prior probability that they are the host's.
_ARABIC, _FLY_ARMS, _ROMAN = range(3)

# A short contig whose read density far exceeds that of the other contigs is an organelle or a plasmid.
_MIN_ORGANELLE_DENSITY_RATIO = 20
_MIN_ORGANELLE_READS = 100  # bounds the sampling error of the density
_MAX_ORGANELLE_LENGTH = 1e6
_MIN_GENOME_TO_ORGANELLE_RATIO = 100  # protects the chromosomes of a small genome


class Contig(NamedTuple):
    """A contig's size. `length` is from a header if `has_exact_length`, else the end of the last read."""

    length: int
    has_exact_length: bool
    read_count: int = 0


@dataclass(frozen=True)
class _ChromosomeName:
    """A parsed name. For dm6_chr2L, `species` is "dm6_", `prefix` is "chr" and `token` is "2l"."""

    species: str
    prefix: str
    token: str


class _NamingScheme(NamedTuple):
    """The properties that the chromosome names of one species have in common."""

    species: str
    numbering: int
    prefix: str


def is_organelle(name: str) -> bool:
    """Return True if the contig `name` denotes a mitochondrial or plastid genome."""
    return _has_organelle_name(name, _parse_name(name), has_lettered_names=False)


def classify_contigs(
    contigs: Mapping[str, Contig], canonical_names: Mapping[str, str]
) -> dict[str, ContigKind]:
    """Return the kind of each of `contigs`.

    `canonical_names` maps the contigs that were identified by accession or length to a name such as hg_chr1.
    """
    normalized_names = set(map(normalize_contig_name, contigs))
    # With lettered chromosomes, C is not a chloroplast and C1 is not a cat chromosome.
    has_lettered_names = {"a", "b"} <= normalized_names or {"c1", "c5"} <= normalized_names
    kinds: dict[str, ContigKind] = {}
    chromosomes: dict[str, _ChromosomeName] = {}
    for name, contig in contigs.items():
        parsed_name = _parse_name(name) or _parse_name(canonical_names.get(name, ""))
        if _has_organelle_name(name, parsed_name, has_lettered_names):
            kinds[name] = "organelle"
        elif _is_spike_in(name, parsed_name, contig):
            kinds[name] = "spike-in"
        elif parsed_name and not has_lettered_names and (name in canonical_names or not _is_unplaced(name)):
            chromosomes[name] = parsed_name
    kinds |= _classify_chromosomes(chromosomes, contigs)
    kinds |= _classify_remaining_contigs(contigs, kinds, has_chromosomes=bool(chromosomes))
    return {name: kinds[name] for name in contigs}


def _parse_name(name: str) -> _ChromosomeName | None:
    """Return the components of the contig `name`, or None if it is not a chromosome name."""
    folded_name = re.sub(r"(?<=\d)_\d+(?=[ls]$)", "", name.casefold())  # the fused chr9_10L of Xenopus
    for pattern in _NAME_PATTERNS:
        if match := pattern.fullmatch(folded_name):
            return _ChromosomeName(match["before"] + match["after"], match["prefix"], match["token"])
    return None


def _has_organelle_name(name: str, parsed_name: _ChromosomeName | None, has_lettered_names: bool) -> bool:
    if _ORGANELLE_PATTERN.search(name.casefold()):
        return True
    return parsed_name is not None and parsed_name.token in _ORGANELLE_TOKENS and not has_lettered_names


def _is_spike_in(name: str, parsed_name: _ChromosomeName | None, contig: Contig) -> bool:
    if _SPIKE_IN_PATTERN.search(name.casefold()):
        return True
    return contig.has_exact_length and contig.length in _SPIKE_IN_LENGTHS and parsed_name is None


def _is_unplaced(name: str) -> bool:
    return bool(_UNPLACED_PATTERN.search(name.casefold()))


def _classify_chromosomes(
    chromosomes: Mapping[str, _ChromosomeName], contigs: Mapping[str, Contig]
) -> dict[str, ContigKind]:
    """Return the kind of each of `chromosomes`, with the most probable naming scheme as the host's.

    If the host's names have a species affix, another scheme with Arabic numerals could also be the host's,
    and is classified as unknown.
    """
    if not chromosomes:
        return {}
    host_names, *other_groups = _group_by_scheme(chromosomes, contigs)
    host_has_affix = bool(chromosomes[host_names[0]].species)
    kinds: dict[str, ContigKind] = dict.fromkeys(host_names, "host")
    for names in other_groups:
        is_numbered = any(chromosomes[name].token in ("1", "2", "3") for name in names)
        for name in names:
            kinds[name] = "unknown" if host_has_affix and is_numbered else "other genome"
    return kinds


def _group_by_scheme(
    chromosomes: Mapping[str, _ChromosomeName], contigs: Mapping[str, Contig]
) -> list[list[str]]:
    """Return the names of `chromosomes` grouped by naming scheme, with the most probable host first."""
    is_prefix_significant = _has_conflicting_lengths(chromosomes, contigs)
    # The chromosomes 2L and 3L of Xenopus are not fly arms. Only Xenopus also has 1L and 4L.
    allow_fly_arms = not any(parsed_name.token in ("1l", "4l") for parsed_name in chromosomes.values())
    groups: dict[_NamingScheme, list[str]] = defaultdict(list)
    for name, parsed_name in chromosomes.items():
        if parsed_name.token not in _AMBIGUOUS_TOKENS:
            numbering = _detect_numbering(parsed_name.token, allow_fly_arms)
            prefix = parsed_name.prefix if is_prefix_significant else ""
            groups[_NamingScheme(parsed_name.species, numbering, prefix)].append(name)

    prefixes = {scheme: {chromosomes[name].prefix for name in names} for scheme, names in groups.items()}
    for name, parsed_name in chromosomes.items():
        if parsed_name.token in _AMBIGUOUS_TOKENS:
            groups[_choose_scheme(parsed_name, prefixes)].append(name)

    def make_sort_key(scheme: _NamingScheme) -> tuple[bool, int, int]:
        read_count = sum(contigs[name].read_count for name in groups[scheme])
        return bool(scheme.species), scheme.numbering, -read_count

    return [groups[scheme] for scheme in sorted(groups, key=make_sort_key)]


def _has_conflicting_lengths(
    chromosomes: Mapping[str, _ChromosomeName], contigs: Mapping[str, Contig]
) -> bool:
    """Return True if names that differ only in their prefix, such as chr1 and 1, have different lengths."""
    lengths: dict[tuple[str, str], set[int]] = defaultdict(set)
    for name, parsed_name in chromosomes.items():
        if contigs[name].has_exact_length:
            lengths[parsed_name.species, parsed_name.token].add(contigs[name].length)
    return any(len(distinct_lengths) > 1 for distinct_lengths in lengths.values())


def _detect_numbering(token: str, allow_fly_arms: bool) -> int:
    if allow_fly_arms and _FLY_ARM_PATTERN.fullmatch(token):
        return _FLY_ARMS
    return _ROMAN if re.fullmatch("[xvi]+", token) else _ARABIC


def _choose_scheme(parsed_name: _ChromosomeName, prefixes: Mapping[_NamingScheme, set[str]]) -> _NamingScheme:
    """Return a scheme of the species of `parsed_name`, preferring one whose `prefixes` include its prefix."""
    candidates = [scheme for scheme in sorted(prefixes) if scheme.species == parsed_name.species]
    for scheme in candidates:
        if parsed_name.prefix in prefixes[scheme]:
            return scheme
    return candidates[0] if candidates else _NamingScheme(parsed_name.species, _ARABIC, "")


def _classify_remaining_contigs(
    contigs: Mapping[str, Contig], kinds: Mapping[str, ContigKind], has_chromosomes: bool
) -> dict[str, ContigKind]:
    """Return the kind of each of `contigs` that is not in `kinds`.

    Unless `has_chromosomes` is True, a contig with no evidence for another kind is classified as host.
    """
    host_candidates = [contig for name, contig in contigs.items() if kinds.get(name, "host") == "host"]
    total_length = sum(contig.length for contig in host_candidates)
    total_reads = sum(contig.read_count for contig in host_candidates)
    remaining_kinds: dict[str, ContigKind] = {}
    for name, contig in contigs.items():
        if name in kinds:
            continue
        if _has_organelle_density(contig, total_length, total_reads):
            remaining_kinds[name] = "organelle"
        elif name.casefold() in _BACTERIAL_NAMES and len(host_candidates) > 1:
            remaining_kinds[name] = "spike-in"
        elif has_chromosomes:
            remaining_kinds[name] = "unplaced" if _is_unplaced(name) else "unknown"
        else:
            remaining_kinds[name] = "host"
    return remaining_kinds


def _has_organelle_density(contig: Contig, total_length: int, total_reads: int) -> bool:
    """Return True if `contig` is short and has far more reads per base than the rest of the genome."""
    max_length = min(_MAX_ORGANELLE_LENGTH, total_length / _MIN_GENOME_TO_ORGANELLE_RATIO)
    if contig.length > max_length or contig.read_count < _MIN_ORGANELLE_READS:
        return False
    other_length = total_length - contig.length
    other_reads = total_reads - contig.read_count
    return contig.read_count * other_length > _MIN_ORGANELLE_DENSITY_RATIO * other_reads * contig.length
