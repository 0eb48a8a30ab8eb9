"""The array cache of a study."""

import numpy as np

from tagclear.core.genome import Genome
from tagclear.io.store import Store, write_store


def test_stored_arrays_are_aligned_copy_on_write_and_readable_by_numpy(tmp_path):
    arrays = {
        "odd": np.ones(3, bool),
        "empty": np.empty(0, np.uint32),
        "transposed": np.arange(6.0).reshape(2, 3).T,
        "a_long_name": np.arange(5, dtype=np.float32),
    }
    write_store(tmp_path, Genome({"chr1": 900, "é": 7}), arrays)
    store = Store(tmp_path)
    assert store.genome.lengths == {"chr1": 900, "é": 7}
    with np.load(store.path) as npz_file:
        for name, values in arrays.items():
            np.testing.assert_array_equal(npz_file[name], values, strict=True)
            np.testing.assert_array_equal(store[name], values, strict=True)
            assert store[name].flags.aligned
    store["a_long_name"][0] = 9
    assert store["a_long_name"][0] == 0
