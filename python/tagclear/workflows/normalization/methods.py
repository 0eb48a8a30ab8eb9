"""A common interface to all normalization methods."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from tagclear.core.matrix import Matrix, reorder_marks
from tagclear.methods.jmnorm import baselines
from tagclear.methods.jmnorm.prepare import Preparation, compute_mark_means
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.parallel import map_in_threads
from tagclear.workflows.normalization.reference import make_mapper
from tagclear.workflows.normalization.serialization import Reference

# Takes values (mark, region), which it may overwrite, and a thread count. Returns the normalized values.
type MatrixTransform = Callable[[np.ndarray, int], np.ndarray]

PER_MARK_TRANSFORM_FACTORIES = {
    "tsnorm": baselines.make_total_signal_transform,
    "tsnorm-cbg": baselines.make_common_background_transform,
    "manorm": baselines.make_manorm_transform,
    "s3norm": baselines.make_s3norm_transform,
    "s3norm-cross": baselines.make_s3norm_cross_transform,
    "qtnorm": baselines.make_quantile_transform,
    "qtnorm-2part": baselines.make_two_part_quantile_transform,
}
METHODS_REQUIRING_SHARED_REGIONS = ("tsnorm-cbg", "manorm", "s3norm")


@dataclass(frozen=True)
class Normalizer:
    """A normalization `method` that is fitted to `reference`, and can be applied to many samples."""

    method: str
    reference: Matrix
    transform: MatrixTransform
    preserves_zeros: bool = True

    @classmethod
    def from_mark_means(cls, reference: Matrix) -> Normalizer:
        """Return a normalizer that only scales each mark to its winsorized mean in `reference`."""
        reference_means = compute_mark_means(reference.values)

        def scale_marks(values: np.ndarray, threads: int) -> np.ndarray:
            return np.multiply(values, reference_means / compute_mark_means(values), out=values)

        return cls("scaling", reference, scale_marks)

    @classmethod
    def from_method(cls, method: str, reference: Reference, seed: int, threads: int) -> Normalizer:
        """Return the normalizer of `method` for `reference`."""
        matrix = reference.matrix
        preserves_zeros = reference.protocol != "paper"
        transform: MatrixTransform
        if method == "jmnorm":
            mapper = make_mapper(reference)
            transform = partial(mapper.normalize_values, adjustment_fractions=reference.shares)
            preserves_zeros = preserves_zeros and reference.prepare
        elif method == "harmony":
            from tagclear.methods.jmnorm.harmony import make_harmony_transform

            preparation: Preparation = "none" if reference.protocol == "paper" else "relative"
            transform = make_harmony_transform(matrix.values, preparation, seed)
        else:
            transform = _make_per_mark_transform(method, matrix, threads)
        return cls(method, matrix, transform, preserves_zeros)

    @property
    def value_count(self) -> int:
        """The matrix size by which the number of concurrent samples is limited.

        Harmony manages its own threads and seed, so its samples are processed one at a time.
        """
        return sys.maxsize if self.method == "harmony" else self.reference.values.size

    def normalize_sample(self, sample: Matrix, threads: int, is_replicate: bool) -> Matrix:
        """Return `sample` normalized, in its own order of marks and regions. Its values are overwritten.

        If `preserves_zeros`, the output is zero wherever the input is. If `is_replicate`, the reference is
        the mean of the sample's condition, and the reference's zeros are preserved instead.
        """
        mark_order = sample.find_mark_indices(self.reference.marks, self.reference.label)
        region_order = self._find_region_order(sample, is_replicate)
        values = np.ascontiguousarray(reorder_marks(sample.values, mark_order)[:, region_order])
        has_signal = None
        if self.preserves_zeros:
            has_signal = (self.reference.values if is_replicate else values) > 0
        try:
            normalized = self.transform(values, threads)
        except TagclearError as error:
            raise TagclearError(t"{self.method} cannot normalize {sample.label}, {error.message}") from None
        if has_signal is not None:
            normalized *= has_signal
        if not isinstance(region_order, slice):
            sample.values[:, region_order] = normalized
            normalized = sample.values
        return sample.replace_values(reorder_marks(normalized, np.argsort(mark_order)))

    def _find_region_order(self, sample: Matrix, is_replicate: bool) -> np.ndarray | slice:
        """Return the index that aligns the regions of `sample` with the reference's, if that is required."""
        if not is_replicate and self.method not in METHODS_REQUIRING_SHARED_REGIONS:
            return slice(None)
        region_order = sample.find_region_indices(self.reference.ids)
        if region_order is None:
            raise TagclearError(
                t"{self.method} requires shared regions, but {sample.label} and the reference have different "
                t"regions. jmnorm, tsnorm, s3norm-cross, qtnorm, qtnorm-2part and harmony do not require them"
            )
        return region_order


def _make_per_mark_transform(method: str, reference: Matrix, threads: int) -> MatrixTransform:
    """Return a transform that applies the baseline `method` to each mark independently, in place."""
    mark_transforms = list(map_in_threads(PER_MARK_TRANSFORM_FACTORIES[method], reference.values, threads))

    def normalize_values(values: np.ndarray, threads: int) -> np.ndarray:
        def normalize_mark(mark: int) -> None:
            try:
                values[mark] = mark_transforms[mark](values[mark])
            except TagclearError as error:
                raise TagclearError(t"{reference.marks[mark]}: {error.message}") from None

        list(map_in_threads(normalize_mark, range(len(values)), threads))
        return values

    return normalize_values
