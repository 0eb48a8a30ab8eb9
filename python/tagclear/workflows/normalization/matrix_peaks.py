"""Calls peaks and differential regions among the rows of a matrix."""

import numpy as np

from tagclear.core.quantiles import flag_largest_values
from tagclear.methods.jmnorm.prepare import compute_winsorized_mean
from tagclear.methods.peaks.zscores import call_differential_regions, call_zscore_peaks
from tagclear.options.declaration import expand_options
from tagclear.options.normalization import CallMatrixPeaksOptions
from tagclear.runtime.errors import TagclearError, require_count, require_rate
from tagclear.runtime.messages import OptionName
from tagclear.runtime.parallel import map_in_threads
from tagclear.workflows.count_result import MATRIX_FILE_NAME, CountResult
from tagclear.workflows.normalization.samples import read_sample


@expand_options(CallMatrixPeaksOptions)
def call_matrix_peaks(options: CallMatrixPeaksOptions) -> CountResult:
    """Call each mark's peaks by iterative z-scores, or as its `top` regions.

    Returns
    -------
    CountResult
        A table with 1 for a peak or an increase relative to `versus`, −1 for a decrease, and 0 otherwise.

    Examples
    --------
    >>> simulated = tagclear.simulate_marks(1000, marks=3, quiet=True)
    >>> samples = {name: simulated[name] for name in ("type1_rep1", "type1_rep2", "type2_rep1")}
    >>> int(tagclear.call_matrix_peaks(samples["type1_rep1"], top=20, quiet=True).table.ATAC.sum())
    20
    """
    run = options.start_run("matrix-peaks")
    require_rate("fdr", options.fdr)
    if options.versus is not None and options.top is None:
        raise TagclearError(
            t"{OptionName('versus')} requires {OptionName('top')}, the number of regions to call"
        )
    run.check_output([MATRIX_FILE_NAME])
    top_count = None if options.top is None else require_count("top", options.top)
    matrix = read_sample(options.sample, "the sample", run.threads, on_warning=run.reporter.warn)
    versus_values = None
    if options.versus is not None:
        versus = read_sample(options.versus, "versus", run.threads, on_warning=run.reporter.warn)
        versus_values = versus.align_values(matrix, "a fold change requires the same regions")
        del versus

    def call_mark_peaks(mark: int) -> int:
        """Overwrite the values of `mark` with its calls, and return the number of called regions."""
        values = matrix.values[mark]
        if top_count is None:
            values[:] = call_zscore_peaks(values, options.fdr)
        elif versus_values is None:
            values[:] = flag_largest_values(values, top_count)
        else:
            pseudocount = (compute_winsorized_mean(values) + compute_winsorized_mean(versus_values[mark])) / 2
            values[:] = call_differential_regions(values, versus_values[mark], top_count, pseudocount)
        return int(np.count_nonzero(values))

    call_counts = map_in_threads(call_mark_peaks, range(len(matrix.marks)), run.threads)
    summary = run.make_summary(called=dict(zip(matrix.marks, call_counts, strict=True)))
    return run.save_result(CountResult(matrix, summary))
