"""Types of option values. Classes from heavy modules are forward references, so that `--help` loads none."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Union

from tagclear.runtime.sources import PathLike, Table

if TYPE_CHECKING:
    from tagclear.core.genome import Genome
    from tagclear.core.model import Model

GenomeSource = Union[Table, Mapping[str, int], "Genome", None]  # an assembly or sizes; None infers them
ModelSource = Union[PathLike, "Model"]
SampleGroups = Mapping[str, str] | Sequence[str] | None  # by sample name, or one per sample in order
ScaleFactors = Mapping[str, float | Mapping[str, float]]  # by sample name, then optionally by mark
