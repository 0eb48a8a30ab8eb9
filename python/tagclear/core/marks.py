"""The properties of histone marks, and their lookup by name. Uses only the standard library."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal

_MIN_SUGGESTION_SIMILARITY = 0.75  # the difflib ratio below which a name is not reported as a misspelling


@dataclass(frozen=True)
class Mark:
    """The properties of a mark.

    `name_pattern` is a regular expression that matches the mark's case-folded names. A mark with a
    `label_rule` has a published and a built-in model, whose training labels come from that rule.
    `has_large_domains` means that the mark covers megabases at a low fold enrichment. `is_spreading` means
    that a narrow peak decays over many nucleosomes on either side of its summit.
    """

    name: str
    name_pattern: str = ""
    is_broad: bool = False
    role: Literal["repressive", "gene body", "active", "unknown"] = "unknown"
    label_rule: str | None = None
    has_large_domains: bool = False
    is_spreading: bool = False

    @property
    def is_depleted_at_open_sites(self) -> bool:
        """True if most open sites lack the mark, so that reads there can be presumed to be bias."""
        return self.role in ("repressive", "gene body")


# The first matching entry applies.
_KNOWN_MARKS = (
    Mark("H3K27me3", "h3k27me3", is_broad=True, role="repressive", label_rule="repressive"),
    Mark("H3K27ac", "h3k27ac", role="active", label_rule="active"),
    Mark(
        "H3K9me3",
        "h3k9me3",
        is_broad=True,
        role="repressive",
        label_rule="heterochromatin",
        has_large_domains=True,
    ),
    Mark("", r"h3k(27|9)me2|h4k20me[23]", is_broad=True, role="repressive", has_large_domains=True),
    Mark("", r"h2ak119ub\d?|h2aub\d?", is_broad=True, role="repressive"),
    Mark("", r"h3k36me2", is_broad=True, role="gene body", has_large_domains=True),
    Mark("", r"h3k36me3|h4k20me1", is_broad=True, role="gene body"),
    Mark("", r"h3k79me[23]", is_broad=True, role="active"),
    Mark("", r"h3k4me[123]", role="active", is_spreading=True),
    Mark("", r"h[1-4]\w*ac|atac|dnase", role="active"),
    Mark("", r"h[1-4]\w*k\d+(me\d|ac|ub)\w*|ctcf"),
)
MARKS_WITH_MODELS = tuple(mark.name for mark in _KNOWN_MARKS if mark.label_rule)


def find_mark(name: str | None) -> Mark:
    """Return the properties of the mark `name`, or default properties with an empty pattern if it is unknown.

    A mark that has a model is returned under its canonical name. Any other mark keeps `name`.
    """
    stripped_name = (name or "").strip()
    for mark in _KNOWN_MARKS:
        if re.fullmatch(mark.name_pattern, stripped_name.casefold()):
            return replace(mark, name=mark.name or stripped_name)
    return Mark(stripped_name)


def parse_control_type(name: str) -> Literal["atac", "igg"] | None:
    """Return the type of control that the value `name` of a sheet's mark column denotes, or None."""
    if re.fullmatch(r"atac([ _-]?seq)?", name.casefold()):
        return "atac"
    if re.fullmatch(r"(\w+[ _-])?igg([ _-]\w+)?|input", name.casefold()):
        return "igg"
    return None


def format_mark_suggestion(name: str) -> str:
    """Return a message suffix that suggests a mark with a model, if `name` is unknown but similar to one.

    Returns an empty string otherwise.
    """
    if find_mark(name).name_pattern:
        return ""
    canonical_names = {mark.casefold(): mark for mark in MARKS_WITH_MODELS}
    matches = get_close_matches(name.casefold(), canonical_names, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY)
    return f" (is it {canonical_names[matches[0]]}?)" if matches else ""
