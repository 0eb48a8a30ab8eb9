"""Writes the IGV session of a study.

IGV identifies a track by its file name alone, so each library's tracks are linked under unique names.
"""

import shutil
from collections import defaultdict
from pathlib import Path

from tagclear.io.assemblies import find_assembly_name
from tagclear.io.exports import write_igv_session
from tagclear.runtime.output import escape_file_name
from tagclear.workflows.study.analysis_result import AnalysisResult
from tagclear.workflows.study.library import StudyLibrary
from tagclear.workflows.study.tasks.library_task import SPIKE_SCALED_TRACK

SESSION_FILE = "igv_session.xml"

# The file in a library's directory for each type of track. The types are part of the track names in IGV.
TRACK_FILES = {
    "raw": "cuttag.bw",
    "corrected": "corrected.bw",
    "bias": "bias.bw",
    "rejected as bias": "rejected.bed",
    "spike-scaled": SPIKE_SCALED_TRACK,
}


def get_link_paths(library: StudyLibrary) -> dict[str, str]:
    """Return the path of the link for each type of track of `library`, relative to the study."""
    prefix = f"igv/{escape_file_name(library.sample)}.{escape_file_name(library.mark)}"
    return {track_type: f"{prefix}.{file_name}" for track_type, file_name in TRACK_FILES.items()}


def get_normalized_track_path(library: StudyLibrary, mark_label: str) -> str:
    """Return the path of the normalized bigWig of `library`, relative to the study."""
    return f"tracks/{escape_file_name(library.sample)}.{escape_file_name(mark_label)}.bw"


def write_session(output_directory: Path, study_directory: Path, result: AnalysisResult) -> None:
    """Write the session into `output_directory`, with links to the libraries' files in `study_directory`."""
    (output_directory / "igv").mkdir()
    # The tracks of a group share a scale. A track with two paths shows their sum.
    groups: dict[str, dict[str, str | tuple[str, str]]] = defaultdict(dict)
    for mark, indices in result.indices_by_mark.items():
        label = result.get_label(mark)
        groups[f"{mark} peaks"] = {f"{label} consensus peaks": f"consensus/{escape_file_name(label)}.bed"}
        for index in indices:
            library = result.libraries[index]
            name = f"{library.sample} {label}"
            link_paths = get_link_paths(library)
            if library.is_corrected:
                groups[mark][f"{name} raw"] = (link_paths["corrected"], link_paths["bias"])
            for track_type in _list_track_types(library):
                source = study_directory / library.relative_directory / TRACK_FILES[track_type]
                _link_or_copy_file(source, output_directory / link_paths[track_type])
                group = f"{mark} scaled" if track_type == "spike-scaled" else mark
                groups[group][f"{name} {track_type}"] = link_paths[track_type]
            groups[f"{mark} normalized"][f"{name} normalized"] = get_normalized_track_path(library, label)
    genome = result.grid.genome
    write_igv_session(output_directory / SESSION_FILE, genome, find_assembly_name(genome), groups)


def _list_track_types(library: StudyLibrary) -> list[str]:
    """Return the keys of `TRACK_FILES` for which `library` has a file."""
    track_types = ["corrected", "bias", "rejected as bias"] if library.is_corrected else ["raw"]
    if library.spike_in_factor:
        track_types.append("spike-scaled")
    return track_types


def _link_or_copy_file(source: Path, destination: Path) -> None:
    try:
        destination.hardlink_to(source)
    except OSError:  # not every file system supports hard links
        shutil.copyfile(source, destination)
