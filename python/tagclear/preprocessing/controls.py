"""Reads a CUT&Tag library with its controls."""

from dataclasses import dataclass
from typing import NamedTuple

from tagclear.core.model import Model
from tagclear.core.regions import Regions
from tagclear.options import defaults
from tagclear.preprocessing.accessibility import AccessibilitySource, load_proxies
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.reads.filtering import FilteredReads
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import Message, OptionName
from tagclear.runtime.run import Run
from tagclear.runtime.sources import Sources

NO_ACCESSIBILITY_MESSAGE = Message(
    t"separating bias from the mark requires chromatin accessibility. Give {OptionName('atac')}; or give as "
    t"{OptionName('openness')} a list of open sites, IgG, another cell type's ATAC, or (for a repressive "
    t"mark) an active mark of the same sample"
)
ANNOTATION_HINT = Message(
    t"For a repressive or gene-body mark, the TSSs of {OptionName('annotation')} can also be used"
)
PROMOTER_PROXY_MESSAGE = "With no ATAC, the annotation's TSSs are used as accessible sites."


class LoadedInputs(NamedTuple):
    """A CUT&Tag library and its controls, on one genome."""

    reads: FilteredReads
    accessibility: AccessibilitySource | None
    igg: FilteredReads | None


@dataclass(frozen=True)
class Controls:
    """The control inputs of a library, before they are read.

    Accessibility is taken from `atac`, or else jointly from all other fields. `sites` is an additional
    list of accessible sites.
    """

    atac: Sources | None = None
    accessibility_proxies: Sources | None = None
    igg: Sources | None = None
    sites: Regions | None = None

    @classmethod
    def from_sources(
        cls, atac: Sources | None, accessibility_proxies: Sources | None, igg: Sources | None, run: Run
    ) -> Controls:
        """Return the controls, after checking that `atac` and `accessibility_proxies` are not both set."""
        run.record_settings(igg=igg)  # the summary has this key even for commands without the option
        if atac is not None and accessibility_proxies is not None:
            raise TagclearError(
                t"{OptionName('openness')} is a substitute for {OptionName('atac')}; give only one of them"
            )
        return cls(atac, accessibility_proxies, igg)

    def get_accessibility_kind(self, correction: str) -> str | None:
        """Return "ATAC", "openness" for a proxy, or None if `correction` has no source of accessibility."""
        if self.atac is not None:
            return "ATAC"
        is_igg_proxy = self.igg is not None and correction.casefold() == defaults.CORRECTION
        has_proxy = self.accessibility_proxies is not None or self.sites is not None or is_igg_proxy
        return "openness" if has_proxy else None

    def load_inputs(
        self,
        cuttag: Sources,
        loader: Loader,
        correction: str,
        model: Model | None,
        run: Run,
        atac_depth: float | None = None,
        include_rpm: bool = False,
    ) -> LoadedInputs:
        """Return `cuttag` and these controls on one genome, with the accessibility piled up for `model`.

        `atac_depth` overrides the ATAC read count. With `include_rpm`, the pileup includes the coverage.
        """
        listed_sites, proxy_files = loader.split_proxies(self.accessibility_proxies, run)
        sources_by_role = {"CUT&Tag": cuttag, "ATAC": self.atac, "openness": proxy_files, "IgG": self.igg}
        reads = loader.load_reads(sources_by_role, run)
        accessibility = None
        if self.atac is not None:
            accessibility = AccessibilitySource.from_atac(
                reads.pop("ATAC"), model, run, atac_depth, include_rpm
            )
        elif self.get_accessibility_kind(correction):
            if self.igg is not None:
                run.reporter.record_decision("With no ATAC, the IgG is used as a proxy for accessibility.")
            proxies = [reads.get("openness"), listed_sites, reads.get("IgG"), self.sites]
            accessibility = load_proxies(proxies, run, include_rpm)
        return LoadedInputs(reads["CUT&Tag"], accessibility, reads.get("IgG"))
