"""The entry points of the R package: calls of public functions, and conversion of their results for R.

A table is passed as a dict with the key "table", a matrix with the key "matrix", and row names with "text".
"""

import atexit
import ctypes
import inspect
import json
import multiprocessing
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

import tagclear
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import Message, OptionName
from tagclear.runtime.output import to_json
from tagclear.runtime.progress import console
from tagclear.runtime.sources import CellSubset
from tagclear.runtime.studies import get_mark_labels, open_study

if TYPE_CHECKING:
    from tagclear import CellResult, NormalizedMarks
    from tagclear.core.matrix import Matrix

R_INTEGER_LIMIT = 2**31  # R's integers have 32 bits
PLOT_DPI = 200


class _HandlerExit(BaseException):
    """An R condition handler exits the call. Like KeyboardInterrupt, only cleanup code may catch it."""


def connect_to_r(signal_condition: Callable[[str, str], bool], cut_tree: Any) -> None:
    """Route messages and warnings to R, and register R's `cut_tree`.

    `signal_condition(kind, text)` signals a message or a warning, and returns False if a handler exits.
    """
    from tagclear.workflows.normalization.tree_cutter import register_tree_cutter

    def forward_condition(kind: str, text: str) -> None:
        if not signal_condition(kind, text):
            raise _HandlerExit(kind, text)

    console.interface = "R"
    console.write = partial(forward_condition, "message")
    console.warn = partial(forward_condition, "warning")
    register_tree_cutter(cut_tree)


def disconnect_from_r() -> None:
    """Run Python's exit handlers. R does not, so the workers' locks and directories would leak."""
    if multiprocessing.active_children():  # the exit handlers would wait for idle workers
        from joblib.externals.loky import get_reusable_executor

        get_reusable_executor(reuse=True).shutdown(kill_workers=True)
    atexit._run_exitfuncs()


def _reject_null_arguments(function: Any, arguments: dict[str, Any]) -> None:
    """Raise TagclearError if one of `arguments` is NULL, and its default is neither None nor False."""
    for name, parameter in inspect.signature(function).parameters.items():
        is_nullable = parameter.default is None or parameter.default is False
        if not is_nullable and name in arguments and arguments[name] is None:
            is_required = parameter.default is parameter.empty
            remedy = "Give it a value" if is_required else "Leave it out for its default"
            raise TagclearError(t"{OptionName(name)} is needed, and cannot be NULL. {remedy}")


def call_function(function: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Call `function`, a callable or a public function's name. Return {"value" | "error" | "stopped": ...}.

    Errors are returned as values, so that R shows a message and no Python traceback.
    """
    try:
        if isinstance(function, str):
            function = getattr(tagclear, function)
        _reject_null_arguments(function, arguments)
        return {"value": function(**arguments)}
    except _HandlerExit as handler_exit:
        return {"stopped": list(handler_exit.args)}
    except TagclearError as error:
        return {"error": error.message.render("R")}
    except (OSError, MemoryError) as error:
        return {"error": str(error) or "out of memory"}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def make_cell_subset(path: str, barcodes: list[str]) -> CellSubset:
    return CellSubset(path, tuple(barcodes))


def list_read_columns() -> list[str]:
    """Return the lower-case column names that have a meaning in a table of reads."""
    from tagclear.io.reads.layout import COLUMN_NAMES_BY_ROLE

    return [name for names in COLUMN_NAMES_BY_ROLE.values() for name in names]


def make_frame(columns: dict[str, Any], index: Any) -> pd.DataFrame:
    """Return a DataFrame from the `columns` and the row names `index` of an R data frame."""
    data = {name: _convert_r_vector(values) for name, values in columns.items()}
    return pd.DataFrame(data, None if index is None else _convert_r_vector(index))


def _convert_r_vector(values: Any) -> Any:
    """Return `values` as a sequence. R passes a length-one vector as a scalar, and a factor as a dict."""
    if isinstance(values, dict):
        levels = pd.Index(np.atleast_1d(values["levels"]))
        return pd.Categorical.from_codes(np.atleast_1d(values["codes"]), levels)
    return values if isinstance(values, list | np.ndarray) else [values]


def make_matrix(values: np.ndarray, columns: Any, index: Any) -> pd.DataFrame:
    """Return a DataFrame that shares the memory of the R matrix `values`."""
    if isinstance(index, str):
        index = [index]
    row_names = None if index is None else pd.Index(index, dtype=object)
    column_names = None if columns is None else np.atleast_1d(columns)
    return pd.DataFrame(values, row_names, column_names, copy=False)


def _export_column(values: pd.Series) -> Any:
    """Return `values` in the form from which R builds a factor or an integer, double or character vector."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return {
            "codes": np.add(values.cat.codes.to_numpy(), 1, dtype=np.int32),
            "levels": list(map(str, values.cat.categories)),
        }
    if values.dtype == "Int64":  # nullable
        return values.to_numpy(float, na_value=np.nan)
    if pd.api.types.is_integer_dtype(values) and (
        values.dtype == np.int32 or values.empty or values.abs().max() < R_INTEGER_LIMIT
    ):
        return values.to_numpy(np.int32)
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy()
    return values.fillna("").astype(str).tolist()


def _pack_strings(strings: pa.Array) -> dict[str, Any]:
    """Return `strings` as one buffer of null-terminated strings, which R reads far faster than a list."""
    import pyarrow.compute as pc

    from tagclear.core.strings import get_string_buffers, to_label_array

    terminated = pc.binary_join_element_wise(strings, *to_label_array(["", "\0"]))
    text, offsets = get_string_buffers(terminated)
    buffer = bytearray(text[: offsets[-1]])
    return {"text": buffer, "count": len(strings), "ascii": buffer.isascii()}


def _export_row_names(frame: pd.DataFrame) -> dict[str, Any] | None:
    if isinstance(frame.index, pd.RangeIndex):
        return None
    return _pack_strings(pa.array(frame.index.astype(str), pa.large_string()))


def _export_table(frame: pd.DataFrame) -> dict[str, Any]:
    return {
        "table": {str(name): _export_column(values) for name, values in frame.items()},
        "rows": _export_row_names(frame),
    }


def _export_matrix(matrix: Matrix, has_row_names: bool = True) -> dict[str, Any]:
    row_names = _pack_strings(matrix.ids) if has_row_names else None
    return {"matrix": matrix.values.T, "rows": row_names, "columns": matrix.marks}


def _export_value(value: Any) -> Any:
    """Return `value` as nested dicts, lists and arrays. A DataFrame indexed by region becomes a matrix."""
    if isinstance(value, pd.DataFrame):
        if value.index.name != "region":
            return _export_table(value)
        columns = list(map(str, value.columns))
        return {"matrix": value.to_numpy(), "rows": _export_row_names(value), "columns": columns}
    if hasattr(value, "to_frame"):  # a Matrix
        return _export_matrix(value)
    if isinstance(value, Mapping):
        return {str(key): _export_value(item) for key, item in value.items()}
    return value if isinstance(value, np.ndarray) else json.loads(to_json(value))


def export_fields(result: Any, names: Any) -> dict[str, Any]:
    """Return the attributes `names` of `result`, converted for R."""
    values = {name: _export_value(getattr(result, name)) for name in np.atleast_1d(names).tolist()}
    if "summary" in values:
        warnings = result.summary.get("warnings", [])
        values["summary"]["warnings"] = [Message(text).render("R") for text in warnings]
    vars(result).pop("bins", None)  # frees the cached table, of which R now has a copy
    return values


def export_study_counts(study: str, mark: str) -> dict[str, Any]:
    """Return the region × sample counts of `mark` in `study`, with their regions and samples."""
    from tagclear.workflows.differential.counts import MarkCounts

    directory, summary = open_study(study)
    label = get_mark_labels(summary, str(mark))[0]
    counts = MarkCounts.from_study(directory, label, False, 1)
    return {
        "counts": counts.corrected.T.astype(np.int32),
        "raw": counts.raw.T.astype(np.int32),
        "regions": _export_table(counts.regions.to_frame()),
        "ids": counts.regions.format_ids().to_pylist(),
        "samples": _export_table(counts.samples),
    }


def export_locus(
    result: Any, region: str | None, annotation: Any = None, marks: Any = None, by: str = "auto"
) -> dict[str, Any]:
    """Return the tables from which R plots `region` of `result`: signal steps, peak regions and genes."""
    from tagclear.plotting.locus.figure import UNCORRECTED_SIGNAL_LABEL
    from tagclear.workflows.locus.api import read_locus

    locus = read_locus(result, region or result.find_example_region(), annotation, marks, by)
    steps = []
    regions = []
    for track in locus.tracks:
        if track.bias is None:
            layers = {"Openness": track.values}
        elif locus.has_bias:
            layers = {
                "Raw": track.values + track.bias,
                "Corrected": track.values,
                "Bias removed": -track.bias,
            }
        else:
            layers = {UNCORRECTED_SIGNAL_LABEL: track.values}
        for kind, values in layers.items():
            edges, means = locus.compute_steps(values)
            labels = {"track": track.name, "mark": track.mark, "kind": kind}
            steps.append(
                pd.DataFrame(labels | {"start": edges[:-1], "end": edges[1:], "value": means.astype(float)})
            )
        for kind, spans in (("Peak", track.peaks), ("Rejected as bias", track.rejected)):
            regions += [(track.name, kind, *span) for span in spans]
    return {
        "steps": _export_table(pd.concat(steps, ignore_index=True)),
        "regions": _export_table(pd.DataFrame(regions, columns=["track", "kind", "start", "end"])),
        "genes": _export_table(pd.DataFrame(locus.genes, columns=["name", "start", "end", "strand"])),
        "about": {"title": locus.title, "unit": locus.unit, **locus.window._asdict()},
    }


def save_plot(result: Any, path: str) -> None:
    """Write the default plot of `result` to `path`."""
    result.plot().savefig(path, dpi=PLOT_DPI)


def export_sample_matrix(result: NormalizedMarks, name: str, has_row_names: bool) -> dict[str, Any]:
    """Return the normalized region × mark matrix of the sample `name`."""
    return _export_matrix(result.get_matrix(name), has_row_names)


def export_cell_counts(result: CellResult, mark_index: int, by_gene: bool, cell_order: Any) -> dict[str, Any]:
    """Return the slots of a features × cells dgCMatrix of corrected counts, with cells in `cell_order`."""
    corrected = result.corrected[mark_index]
    cell_counts = corrected.in_genes if by_gene else corrected.kept
    assert cell_counts is not None
    counts = cell_counts.to_csr()[np.atleast_1d(cell_order)]
    return {
        "i": counts.indices.astype(np.int32, copy=False),
        "p": counts.indptr.astype(np.int32),
        "x": counts.data.astype(float),
        "names": corrected.gene_names if by_gene else None,
    }


def export_scorer(result: CellResult) -> dict[str, Any]:
    """Return the arrays from which `fill_scores` computes the scores, in a form that saveRDS can store."""
    scorer = result.embedded.get_scorer()[1]
    matrices = {
        name: {
            "data": bytearray(matrix.data.astype(np.float32).data),  # R would widen float32 to 8 bytes
            "indices": matrix.indices.astype(np.int32),
            "indptr": matrix.indptr.astype(float),
        }
        for name, matrix in (("pools", scorer.pools), ("sums", scorer.sums))
    }
    return matrices | {"baselines": scorer.baselines, "group": scorer.group.astype(np.int32)}


def fill_scores(
    target: np.ndarray, parts: dict[str, Any], cells: Any, bins: Any, threads: int | None
) -> None:
    """Write the scores of `cells` in `bins` into `target`, a bins × cells matrix that R has just allocated.

    `parts` is the result of `export_scorer`. `cells` and `bins` are 0-based indices.
    """
    from scipy.sparse import csr_matrix

    from tagclear.methods.clustering.metacells import Scorer
    from tagclear.runtime.parallel import resolve_thread_count

    group = np.atleast_1d(parts["group"])
    cells = np.atleast_1d(cells)

    def restore_matrix(name: str, column_count: int) -> csr_matrix:
        data = parts[name]["data"]
        data = np.frombuffer(data, np.float32) if isinstance(data, bytearray) else np.atleast_1d(data)
        arrays = (data.astype(np.float32), parts[name]["indices"], parts[name]["indptr"].astype(np.int64))
        return csr_matrix(arrays, (len(group), column_count))

    baselines = np.ascontiguousarray(parts["baselines"], np.float32)
    sums = restore_matrix("sums", baselines.shape[1])
    if len(target) < sums.shape[1]:
        sums = sums[:, bins]
        baselines = baselines.take(bins, axis=1)
    scorer = Scorer(restore_matrix("pools", len(group))[cells], sums, baselines, group[cells])

    # reticulate exposes R's memory as read-only. Writing to it in place avoids a copy of gigabytes.
    assert target.flags.f_contiguous and target.dtype == np.float64 and target.shape[1] == len(cells)
    pointer = target.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    scores = np.ctypeslib.as_array(pointer, target.shape[::-1])
    for rows, chunk in scorer.iterate_score_chunks(resolve_thread_count(threads)):
        scores[rows] = chunk
