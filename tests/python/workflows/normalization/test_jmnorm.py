"""JMnorm: agreement with the authors' program, its numerical steps, and its handling of input."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage
from scipy.stats import rankdata, spearmanr

import tagclear
from support import SHARED, make_marks_frame, needs_shared
from tagclear import TagclearError
from tagclear.core.quantiles import RankedVector, select_top_percentile
from tagclear.methods.jmnorm import core
from tagclear.methods.jmnorm.linkage import compute_complete_linkage
from tagclear.methods.jmnorm.prepare import to_log
from tagclear.workflows.normalization import tree_cutter

SAMPLE_A = make_marks_frame(1)
SAMPLE_B = make_marks_frame(2)


def normalize_samples(samples, reference=None, **options):
    return tagclear.normalize_marks(samples, reference, **{"k": 5, "quiet": True} | options)


def read_frame(path):
    return pd.read_csv(path, sep="\t", index_col=0)


@pytest.fixture
def r_tree_cutter():
    """R's tree cutter. The test is skipped if it is unavailable."""
    cutter = tree_cutter.get_tree_cutter()
    if isinstance(cutter, str):
        pytest.skip(cutter)
    return cutter


@needs_shared
@pytest.mark.parametrize("seed", range(5))
def test_roadmap_output_matches_the_authors_program(r_tree_cutter, seed):
    """The bounds are the run-to-run variation of the authors' program.

    In ten reruns with new jitter, the lowest correlation with the saved output ranged from 0.959 to 0.996,
    and the correlation error from 0.00108 to 0.00162.
    """
    directory = SHARED / "jmnorm/roadmap"
    reference_path = directory / "reference.tsv.gz"
    names = ["E003", "E017", "E065", "E116", "E117"]
    sample_paths = [directory / f"{name}.tsv.gz" for name in names]
    result = normalize_samples(sample_paths, reference_path, k=None, protocol="paper", seed=seed)
    reference_correlations = np.corrcoef(to_log(read_frame(reference_path).to_numpy().T, "paper"))
    errors = []
    for name in names:
        actual = np.log2(result[name] + 1)
        expected = np.log2(read_frame(directory / f"{name}.expected.tsv.gz") + 1)
        assert actual.corrwith(expected).min() >= 0.959
        errors.append(((actual.corr().to_numpy() - reference_correlations) ** 2).mean())
    assert np.mean(errors) <= 0.00162


@needs_shared
@pytest.mark.parametrize("protocol", ["units", "paper"])
def test_heavily_tied_input_gives_finite_correlated_output(protocol):
    paths = sorted((SHARED / "jmnorm/ties").iterdir())
    result = normalize_samples(paths, k=None, protocol=protocol)
    for path, output in zip(paths, result.values(), strict=True):
        sample = read_frame(path)
        assert np.isfinite(output).all(axis=None)
        assert np.log2(output + 1).corrwith(np.log2(sample + 1)).min() > 0.8
        assert (output.groupby([sample.ATAC, sample.H3K27ac]).nunique() == 1).all(axis=None)


@pytest.mark.parametrize("seed", range(4))
def test_cluster_count_matches_the_full_distance_matrix(r_tree_cutter, seed):
    from rpy2 import rinterface

    sample = tagclear.simulate_marks(1500, marks=2 + seed, seed=seed, quiet=True)["type1_rep1"]
    _, components = core.compute_components(sample.to_numpy().T.copy(), "paper")
    points = core.sample_regions(components, components[0], seed)
    cut_full_tree = rinterface.evalr("""function(x, rows) {
        d <- dist(matrix(x, rows))
        max(dynamicTreeCut::cutreeDynamic(hclust(d), distM = as.matrix(d), method = "hybrid", deepSplit = 2,
                                          minClusterSize = round(rows / 100), verbose = 0))
    }""")
    expected = cut_full_tree(rinterface.FloatSexpVector(points.ravel("F").tolist()), len(points))[0]
    assert core.choose_cluster_count(points, r_tree_cutter) == expected


@given(st.integers(2, 300), st.integers(1, 6), st.integers(0, 99), st.sampled_from([2, 30, 300]))
def test_linkage_matches_scipy(point_count, dimension_count, seed, max_dense_clusters):
    points = np.random.default_rng(seed).lognormal(size=(point_count, dimension_count))
    merge, height = compute_complete_linkage(points, max_dense_clusters)
    expected = linkage(points, "complete")
    np.testing.assert_allclose(height, expected[:, 2], rtol=1e-12)
    scipy_nodes = np.where(merge < 0, -merge - 1, merge + point_count - 1)
    np.testing.assert_array_equal(np.sort(scipy_nodes), expected[:, :2])


@given(st.lists(st.integers(0, 9), min_size=1), st.lists(st.floats(-9, 9), min_size=1))
def test_quantile_mapping_uses_mid_ranks(values, reference):
    expected = np.quantile(reference, (rankdata(values) - 0.5) / len(values), method="hazen")
    np.testing.assert_allclose(
        RankedVector(np.array(values, float)).map_quantiles(np.sort(reference)), expected, atol=1e-9
    )


def test_reference_maps_onto_itself():
    prepared = 2 ** to_log(SAMPLE_A.to_numpy().T, "paper").T - 1
    for options, expected in (
        ({}, SAMPLE_A),
        ({"prepare": False}, SAMPLE_A),
        ({"protocol": "paper"}, prepared),
    ):
        actual = normalize_samples({"a": SAMPLE_A}, SAMPLE_A, **options)["a"]
        np.testing.assert_allclose(actual, expected, atol=1e-8)


def test_depth_differences_are_removed():
    result = normalize_samples({"a": SAMPLE_A, "b": SAMPLE_A * [4, 0.5, 2]})
    np.testing.assert_allclose(result["a"].mean(), result["b"].mean(), rtol=0.03)


def test_nearly_constant_mark_stays_finite_and_preserves_ranks():
    sparse = SAMPLE_A.assign(H3K9me3=np.where(np.arange(len(SAMPLE_A)) < 8, SAMPLE_A.H3K9me3 + 5, 2))
    output = normalize_samples({"a": sparse}, sparse)["a"]
    assert np.isfinite(output).all(axis=None)
    assert spearmanr(output.H3K9me3[:8], sparse.H3K9me3[:8]).statistic > 0.9


def test_output_is_independent_of_thread_count_and_input_order():
    expected = normalize_samples({"a": SAMPLE_A, "b": SAMPLE_B}, threads=1)
    multithreaded = normalize_samples({"a": SAMPLE_A, "b": SAMPLE_B}, threads=4)
    pd.testing.assert_frame_equal(multithreaded["b"], expected["b"], check_exact=True)

    shuffled = SAMPLE_A.sample(frac=1, random_state=0).iloc[:, ::-1]
    shuffled = shuffled.rename(columns=str.lower, index=lambda name: name[3:])  # drops the "chr" prefix
    result = normalize_samples({"a": shuffled, "b": SAMPLE_B})
    pd.testing.assert_frame_equal(result["b"], expected["b"])
    assert result["a"].index.equals(shuffled.index)
    assert result["a"].columns.equals(shuffled.columns)
    unshuffled = result["a"].loc[SAMPLE_A.index.str[3:]].iloc[:, ::-1]
    np.testing.assert_allclose(unshuffled, expected["a"], atol=1e-9)


def test_replicates_are_averaged_before_groups():
    samples = {"a": SAMPLE_A, "b": SAMPLE_A, "c": SAMPLE_B}
    reference = tagclear.fit_reference(
        samples, groups={"a": "x", "b": "x"}, protocol="paper", k=2, quiet=True
    )
    np.testing.assert_allclose(reference.matrix.values.T, (SAMPLE_A + SAMPLE_B) / 2)


def test_saved_reference_applies_to_other_regions(tmp_path):
    reference = tagclear.fit_reference([SAMPLE_A, SAMPLE_B], k=5, quiet=True)
    sample = make_marks_frame(3, 700).reset_index()
    result = normalize_samples({"c": sample}, reference.save(tmp_path / "ref"), k=None, out=tmp_path / "out")
    expected = normalize_samples({"c": sample}, reference)["c"]
    assert expected.columns.equals(sample.columns)
    pd.testing.assert_frame_equal(result["c"].reset_index(), expected, rtol=1e-5)
    with np.load(tmp_path / "out/reference.npz", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype != object for name in arrays)


def test_default_cluster_count_is_used_and_reported_without_r(monkeypatch):
    monkeypatch.setattr(tree_cutter, "_registered_cutter", "R was not found")
    summary = normalize_samples([make_marks_frame(1, 5000), make_marks_frame(2, 5000)], k=None).summary
    assert summary["reference"]["k"] == 40
    assert "R was not found" in summary["decisions"][0]
    assert normalize_samples([SAMPLE_A, SAMPLE_B], k=None).reference.k == 15


def test_invalid_samples_and_references_are_rejected(write):
    with pytest.raises(TagclearError, match="b lacks the mark H3K4me3"):
        normalize_samples({"a": SAMPLE_A, "b": SAMPLE_B.drop(columns="H3K4me3")})
    with pytest.raises(TagclearError, match="different regions"):
        normalize_samples([SAMPLE_A, SAMPLE_B[1:]])
    with pytest.raises(TagclearError, match="would share the name 'm'"):
        normalize_samples([write("a/m.tsv", SAMPLE_A.to_csv()), write("b/m.csv.gz", SAMPLE_B.to_csv())])
    with pytest.raises(TagclearError, match="not a usable saved reference"):
        normalize_samples([SAMPLE_A], write("reference.npz", "PK damaged"))
    with pytest.raises(TagclearError, match="was fitted with k=3"):
        normalize_samples([SAMPLE_A], tagclear.fit_reference(SAMPLE_B, k=3, quiet=True))


@pytest.mark.parametrize("offset_count", [3, 3000])
def test_ranks_resolve_differences_in_the_least_significant_bits(offset_count):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 0, 1], 5000)
    integer_parts = rng.integers(1, 3000 // offset_count + 1, 5000)
    offsets = rng.integers(0, offset_count, 5000) * 2.0**-42
    values = signs * (integer_parts + offsets)
    np.testing.assert_array_equal(RankedVector(values).map_quantiles(np.arange(1.0, 5001)), rankdata(values))


@given(st.integers(2, 3000), st.integers(2, 1000), st.integers(0, 99))
def test_top_values_start_at_the_99th_percentile(value_count, max_value, seed):
    values = np.random.default_rng(seed).integers(0, max_value, value_count).astype(float)
    values[-1] = max_value
    threshold = np.quantile(values, 0.99)
    if threshold > values.min():
        np.testing.assert_array_equal(select_top_percentile(values), values[values >= threshold])


def test_selecting_marks_equals_subsetting_columns():
    marks = ["H3K27ac", "H3K9me3"]
    expected = normalize_samples({"a": SAMPLE_A[marks], "b": SAMPLE_B[marks]})
    selected = normalize_samples({"a": SAMPLE_A, "b": SAMPLE_B[marks]}, marks="h3k9me3,H3K27ac")
    pd.testing.assert_frame_equal(selected["a"], expected["a"])
    reference = tagclear.fit_reference([SAMPLE_A, SAMPLE_B], k=5, quiet=True)
    refitted = normalize_samples({"b": SAMPLE_B[marks]}, reference, marks=marks)
    pd.testing.assert_frame_equal(refitted["b"], expected["b"])
    with pytest.raises(TagclearError, match='share marks="H3K27ac,H3K9me3"'):
        normalize_samples({"a": SAMPLE_A, "b": SAMPLE_B[marks]})


def test_group_list_equals_group_mapping_and_inputs_are_not_modified():
    samples = {"a": SAMPLE_A.copy(), "b": SAMPLE_B[SAMPLE_B.columns[::-1]], "c": make_marks_frame(3)}
    from_list = normalize_samples(samples, groups=["x", "x", "y"])
    from_mapping = normalize_samples(samples, groups={"a": "x", "b": "x"})
    pd.testing.assert_frame_equal(from_list["b"], from_mapping["b"])
    pd.testing.assert_frame_equal(samples["a"], SAMPLE_A)


def test_output_is_identical_without_the_sample_cache(monkeypatch):
    expected = normalize_samples([SAMPLE_A, SAMPLE_B])["sample2"]
    monkeypatch.setattr("tagclear.workflows.normalization.samples.MAX_CACHE_BYTES", 0)
    monkeypatch.setattr("tagclear.workflows.normalization.samples.MAX_CONCURRENT_VALUES", 1)
    pd.testing.assert_frame_equal(normalize_samples([SAMPLE_A, SAMPLE_B])["sample2"], expected)


def test_paper_preparation_warns_with_the_clipped_fraction():
    assert not normalize_samples([SAMPLE_A / 20, SAMPLE_B / 20], protocol="paper").summary["warnings"]
    result = normalize_samples({"a": SAMPLE_A * 100}, SAMPLE_A * 100, protocol="paper")
    clipped_fraction = (result["a"] < 1e-9).to_numpy().mean()
    assert f"lowest {clipped_fraction:.0%} of the values" in result.summary["warnings"][0]
