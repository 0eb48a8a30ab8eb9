"""The base class of the results that public functions return."""

from abc import ABC, abstractmethod
from html import escape
from pathlib import Path
from typing import Any

from tagclear.runtime.output import Output
from tagclear.runtime.sources import PathLike


class Result(ABC):
    """A result with a summary, which can save itself as an output directory."""

    summary: dict[str, Any]

    def _repr_html_(self) -> str:
        """Return the representation for a notebook: the repr, and a list of any warnings."""
        html = f"<p><code>{escape(repr(self))}</code></p>"
        items = "".join(f"<li>{escape(text)}</li>" for text in self.summary.get("warnings", ()))
        return f"{html}<ul>{items}</ul>" if items else html

    @abstractmethod
    def list_files(self) -> list[str]:
        """Return the names of the files that `save` writes, other than summary.json."""

    @abstractmethod
    def write_files(self, directory: Path, /) -> None:
        """Write the result's files into the empty `directory`."""

    def save(self, out: PathLike, force: bool = False) -> Path:
        """Write the files that the command would write, atomically.

        Parameters
        ----------
        out : path
            The output directory.
        force : bool
            Overwrite existing results.

        Returns
        -------
        Path
            The output directory.
        """
        output = Output(out, self.list_files(), self.summary.get("input_files", []), force)
        with output.stage_files(self.summary) as staging_directory:
            self.write_files(staging_directory)
        return output.directory
