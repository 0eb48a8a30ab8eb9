"""Named sample matrices that are read on demand, so that memory does not grow with their number."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tagclear.core.matrix import Matrix
from tagclear.io.tables.matrices import read_matrix
from tagclear.io.tables.reader import WarningCallback
from tagclear.options.normalization import GROUPS
from tagclear.options.types import SampleGroups
from tagclear.runtime.errors import TagclearError, format_examples, split_commas
from tagclear.runtime.messages import A_MAPPING, OptionName
from tagclear.runtime.parallel import map_in_threads
from tagclear.runtime.progress import Reporter
from tagclear.runtime.sources import Source, get_source_path, name_sources

MAX_CACHE_BYTES = 800 << 20  # bounds the memory of the matrices that are retained between passes
PREFETCH_EXPANSION_FACTOR = 4  # the allowance for a matrix being larger in memory than its file
MAX_CONCURRENT_VALUES = 30_000_000  # bounds the total size of the matrices that are processed concurrently
MAX_LISTED_NAMES = 20  # bounds the length of a message that lists the valid samples or marks


def read_sample(
    source: Source,
    name: str,
    threads: int,
    marks: Sequence[str] = (),
    on_warning: WarningCallback | None = None,
) -> Matrix:
    """Return the matrix in `source`, restricted to `marks` if any are listed.

    `source` is a path, a DataFrame, a Matrix or the result of `count_regions`. A constant mark is an error.
    """
    if isinstance(source, Matrix):
        matrix = source.copy()
    else:
        is_count_result = get_source_path(source) is None and not hasattr(source, "columns")
        table = getattr(source, "table", source) if is_count_result else source
        matrix = read_matrix(table, name, threads, on_warning)
    if marks:
        matrix = matrix.select_marks(marks)
    for mark, values in zip(matrix.marks, matrix.values, strict=True):
        if values.min() == values.max():
            raise TagclearError(
                t"{matrix.label}: the mark {mark} has no signal (every value is {values[0]:g}). Select the "
                t"other marks with {OptionName('marks')}"
            )
    return matrix


class SampleStore:
    """The sample matrices by name. The first few are cached, so that a small job reads each file once."""

    def __init__(
        self,
        sources: Any,
        threads: int,
        marks: Sequence[str] | None = None,
        on_warning: WarningCallback | None = None,
    ) -> None:
        self.sources = name_sources(sources)
        self.threads = threads
        self.marks = split_commas(marks or ())
        self._cache: dict[str, Matrix] = {}
        self._shared_labels: dict[str, Any] = {}
        self._on_warning = on_warning or Reporter().warn
        self._owner_thread = threading.current_thread()
        self._warnings: list[str] = []
        self._emitted_warnings: set[str] = set()

    def read_matrix(self, name: str, threads: int, is_last_use: bool = False) -> Matrix:
        """Return the matrix of the sample `name`. The caller may overwrite it only if `is_last_use`."""
        if name in self._cache:
            return self._cache.pop(name) if is_last_use else self._cache[name]
        matrix = read_sample(self.sources[name], name, threads, self.marks, self._warnings.append)
        self._flush_warnings()
        if not self._shared_labels:
            self._shared_labels = matrix.labels
        if list(matrix.labels.items()) == list(self._shared_labels.items()):
            matrix = replace(matrix, labels=self._shared_labels)  # retains only one copy of the region ids
        fits_in_cache = (len(self._cache) + 1) * matrix.values.nbytes <= MAX_CACHE_BYTES
        if fits_in_cache and not is_last_use:
            self._cache[name] = matrix
        return matrix

    @contextmanager
    def prefetch_matrices(self) -> Iterator[None]:
        """Fill the cache in a background thread while the caller does single-threaded work."""
        stop_event = threading.Event()
        with ThreadPoolExecutor(1) as executor:
            prefetch = executor.submit(self._fill_cache, stop_event) if self.threads > 1 else None
            try:
                yield
            finally:
                stop_event.set()
            if prefetch is not None:
                prefetch.result()
        self._flush_warnings()

    def map_samples[Value](
        self, function: Callable[[str, int], Value], value_count: int, names: list[str]
    ) -> Iterator[Value]:
        """Yield `function(name, threads)` for each of `names`, in order.

        Samples are processed concurrently, with the threads divided among them, if their size `value_count`
        permits.
        """
        worker_count = max(min(self.threads, len(names), MAX_CONCURRENT_VALUES // value_count), 1)
        threads_per_worker = self.threads // worker_count
        for result in map_in_threads(lambda name: function(name, threads_per_worker), names, worker_count):
            self._flush_warnings()
            yield result

    def require_known_names(self, names: Iterable[str], option: OptionName) -> None:
        """Raise TagclearError if `names`, which are the keys of `option`, include an unknown sample."""
        unknown_names = [name for name in names if name not in self.sources]
        if unknown_names:
            raise TagclearError(
                t"{option} names {format_examples(unknown_names)}, but the samples are "
                t"{format_examples(self.sources, MAX_LISTED_NAMES)}"
            )

    def resolve_groups(self, groups: SampleGroups) -> dict[str, str]:
        """Return the group of each sample. A sample that `groups` omits forms a group with its own name."""
        if groups is None:
            groups = {}
        elif not isinstance(groups, Mapping):
            if isinstance(groups, str) or len(groups) != len(self.sources):
                raise TagclearError(
                    t"{GROUPS} requires {A_MAPPING} by sample name, or one group for each of the "
                    t"{len(self.sources)} samples; got {groups!r}"
                )
            groups = dict(zip(self.sources, groups, strict=True))
        self.require_known_names(groups, GROUPS)
        return {name: str(groups.get(name, name)) for name in self.sources}

    def _fill_cache(self, stop_event: threading.Event) -> None:
        """Read the sample files in order, until `stop_event` is set or a sample cannot be cached."""
        max_file_bytes = MAX_CACHE_BYTES / PREFETCH_EXPANSION_FACTOR
        for name, source in self.sources.items():
            path = Path(get_source_path(source) or "")
            if stop_event.is_set() or not path.is_file() or path.stat().st_size > max_file_bytes:
                return
            self.read_matrix(name, threads=1)
            if name not in self._cache:
                return

    def _flush_warnings(self) -> None:
        """Emit each new warning once, from the owner thread only, since R's console is not thread-safe."""
        if threading.current_thread() is not self._owner_thread:
            return
        for warning in sorted(set(self._warnings) - self._emitted_warnings):
            self._emitted_warnings.add(warning)
            self._on_warning(warning)
