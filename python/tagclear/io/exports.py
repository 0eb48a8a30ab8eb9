"""Writes input files for ChromHMM, IGV and MultiQC."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from isal import igzip

from tagclear.core.genome import Genome, Grid
from tagclear.io.tables.frame_writer import write_frame
from tagclear.runtime.output import escape_file_name

SIZES_FILE = "genome.chrom.sizes"  # IGV detects the format from this suffix

_CHROMHMM_MISSING = "2"
_IGV_TRACK_PACKAGE = "org.broad.igv.track"
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write_chromhmm(directory: Path, sample: str, grid: Grid, calls: Mapping[str, np.ndarray | None]) -> None:
    """Write one binarized ChromHMM file per chromosome into `directory`.

    `calls` maps each mark to a boolean mask over the bins of `grid`, or to None if `sample` does not have
    that mark, which is then coded as missing. A partial last bin is omitted.
    """
    for chrom, (contig, size) in enumerate(grid.genome.lengths.items()):
        bin_count = size // grid.bin_size
        # Each mark takes two bytes of a row: a digit and a separator.
        characters = np.full((bin_count, 2 * len(calls)), ord("\t"), np.uint8)
        characters[:, -1] = ord("\n")
        for mark_index, mask in enumerate(calls.values()):
            if mask is None:
                characters[:, 2 * mark_index] = ord(_CHROMHMM_MISSING)
            else:
                characters[:, 2 * mark_index] = mask[grid.get_chrom_slice(chrom)][:bin_count] + np.uint8(
                    ord("0")
                )
        header = f"{sample}\t{contig}\n" + "\t".join(calls) + "\n"
        path = directory / f"{escape_file_name(sample)}_{escape_file_name(contig)}_binary.txt.gz"
        path.write_bytes(igzip.compress(header.encode() + characters.tobytes(), compresslevel=1, mtime=0))


def write_igv_session(
    path: Path,
    genome: Genome,
    assembly: str | None,
    groups: Mapping[str, Mapping[str, str | tuple[str, str]]],
) -> None:
    """Write an IGV session to `path`, and the chromosome sizes of `genome` into the same directory.

    Each of `groups` holds tracks with a common scale. It maps a track's name to its path relative to the
    session, or to two paths whose values IGV sums. If `assembly` is None, IGV loads the sizes file instead.
    """
    sizes = "".join(f"{contig}\t{size}\n" for contig, size in genome.lengths.items())
    path.with_name(SIZES_FILE).write_text(sizes, "utf-8")
    session = ElementTree.Element("Session", version="8", genome=assembly or SIZES_FILE)
    resources = ElementTree.SubElement(session, "Resources")
    panel = ElementTree.SubElement(session, "Panel", name="DataPanel")
    for group_number, tracks in enumerate(groups.values(), 1):
        for label, source in tracks.items():
            name = _INVALID_XML_CHARACTERS.sub(" ", label)
            if isinstance(source, tuple):
                _add_sum_track(panel, name, source, group_number)
            else:
                ElementTree.SubElement(resources, "Resource", path=source, name=name)
                _add_file_track(panel, name, source, group_number)
    ElementTree.indent(session)
    ElementTree.ElementTree(session).write(path, "utf-8", xml_declaration=True)


def _add_file_track(panel: ElementTree.Element, name: str, path: str, group_number: int) -> None:
    """Append a track that shows the BED or bigWig file at `path` to `panel`."""
    track_class = "FeatureTrack" if path.endswith(".bed") else "DataSourceTrack"
    attributes = {
        "id": path,
        "name": name,
        "clazz": f"{_IGV_TRACK_PACKAGE}.{track_class}",
        "autoscaleGroup": str(group_number),
    }
    ElementTree.SubElement(panel, "Track", attributes)


def _add_sum_track(panel: ElementTree.Element, name: str, paths: tuple[str, str], group_number: int) -> None:
    """Append a track that shows the sum of the two tracks at `paths` to `panel`."""
    attributes = {
        "track1": paths[0],
        "track2": paths[1],
        "op": "ADD",
        "autoscaleGroup": str(group_number),
        "id": f"sum{len(panel)}",
        "name": name,
        "clazz": f"{_IGV_TRACK_PACKAGE}.CombinedDataTrack",
    }
    ElementTree.SubElement(panel, "Track", attributes)


def write_multiqc(path: Path, table: Any) -> None:
    """Write the DataFrame `table` as MultiQC custom content. MultiQC requires a stem that ends in _mqc."""
    settings = ["id: tagclear", "section_name: tagclear", "plot_type: table", "headers:"]
    for column in table.select_dtypes(float):
        settings.append(f"  {column}: {{format: '{{:,.3f}}'}}")  # MultiQC's default is one decimal
    write_frame(path, table, preamble="".join(f"# {line}\n" for line in settings))
