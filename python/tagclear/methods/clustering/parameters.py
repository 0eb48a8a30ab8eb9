"""Every constant of the cell embedding and clustering, with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClusteringParameters:
    """The constants of the cell embedding and clustering, by stage. `docs/cells.md` outlines the stages."""

    # Bin width
    candidate_bin_tiles: tuple[int, ...] = (1, 2, 4, 10, 20, 40)
    """Candidate widths in tiles: 5 to 200 kb, from a promoter's peak to a domain. Each divides the last."""
    max_bin_autocorrelation: float = 0.5
    """Adjacent bins with at least this correlation are parts of one feature, so the bins are too narrow."""
    min_overdispersion_z_score: float = 3.0
    """The autocorrelation is divided by the variance in excess of Poisson, which must be this significant."""
    winsorizing_quantile: float = 0.995
    """Non-zero counts are capped at this quantile, so that a few extreme bins do not decide the width."""

    # Correspondence analysis
    dimension_count: int = 30
    """The dimensions of the embedding, as is conventional for LSI of single-cell chromatin data."""
    random_start_iterations: int = 5
    """Block Krylov iterations from random vectors. Each costs one pass over the counts."""
    warm_start_iterations: int = 3
    """The same for the second pass, which starts from the eigenvectors of the first and so needs fewer."""
    noise_edge_slope: float = 2.5
    """Of n noise eigenvalues, the largest exceeds the k-th by a fraction that grows as (k / n)^(2/3). This
    coefficient of that power bounds the fraction."""
    noise_mirror_factor: float = 1.2
    """Noise eigenvalues are about symmetric around zero, so this multiple of the most negative one also
    bounds them. Without this bound, noise dimensions of real cells were accepted as structure."""
    min_signal_eigenvalue_ratio: float = 1.25
    """Only a dimension with this multiple of the last eigenvalue contributes to the bin weights."""

    # Bin weights of the second pass
    count_stratum_count: int = 30
    """Quantile strata of the bins' total counts. A stratum's mean χ² stabilizes that of a sparse bin."""
    min_stratum_excess: float = 0.02
    """The lower bound on a stratum's mean excess χ², which keeps every bin's weight positive."""
    weight_saturation: float = 2.0
    """A weight saturates at this multiple of the degrees of freedom, so that no few bins dominate."""
    min_bin_total: float = 1e-3
    """The lower bound on the total count by which a weight is divided, since weighted totals approach 0."""

    # Regression on the bias fraction
    regression_refit_count: int = 3
    """The groups depend on the slope and the slope on the groups, so the two are refitted this many times."""
    cells_per_regression_group: int = 40
    """The minimum mean size of a k-means group, so that the bias fraction still varies within a group."""
    max_regression_groups: int = 12
    """Bounds the cost of k-means. The groups only need to separate the major cell types."""

    # Initial clusters
    kmeans_start_count: int = 10
    """Restarts of k-means, as a single start can end in a poor local optimum."""
    graph_neighbor_count: int = 19
    """With the cell itself a neighbourhood has 20 cells, the default of Seurat's shared-neighbour graph."""
    min_jaccard_index: float = 1 / 15
    """Edges between neighbourhoods that overlap no more than this are pruned, also Seurat's default."""

    # Merging. A separation is a distance between means, in within-cluster standard deviations.
    selection_bias_factor: float = 2.0
    """Selecting n cells in d dimensions inflates a squared separation by about this multiple of d / n."""
    separation_margin: float = 0.1
    """Two clusters stay distinct only if their separation exceeds that of a split Gaussian by this margin."""
    certain_separation: float = 4.5
    """Clusters further apart stay distinct without a test. Splitting 1% off one Gaussian gives 3.8."""
    max_depth_ratio: float = 2.0
    """Clusters whose median depths differ by more than this ratio may be separated by depth alone."""
    unequal_depth_factor: float = 2.0
    """Multiplies `certain_separation` for such clusters, since the deep cells of a type group tightly."""

    # Splitting
    subcluster_dimension_count: int = 7
    """The dimensions computed within one cluster. Only the first is used; the others locate the noise."""
    min_cells_to_split: int = 100
    """A smaller cluster is not embedded alone, as its noise eigenvalues are poorly determined."""
    min_subcluster_cells: int = 15
    """The minimum size of each part of a split, so that a few outliers do not become a cluster."""
    min_split_separation: float = 3.0
    """The minimum separation of the two parts. Splitting one Gaussian in half gives 2.65."""

    # Reassignment
    reassignment_iterations: int = 2
    """Bounds the passes over the counts. Iteration stops earlier if no label changes."""
    null_dispersion: float = 1.1
    """The χ² per degree of freedom that is attributed to sampling noise: slightly above Poisson's 1."""
    min_rate_variance: float = 0.02
    """The lower bound on the prior variance of a bin's relative rates: a pseudocount of at most 50."""
    max_rate_variance: float = 2.0
    """The upper bound on that variance: a pseudocount of at least 0.5, so that no rate is 0."""
    max_left_out_fraction: float = 0.999
    """Bounds the fraction of a cluster's count that is one cell's, which keeps the logarithm finite."""

    # LSI
    lsi_scale_factor: float = 1e4
    """Term frequencies are multiplied by this before the logarithm, as in Signac's default TF-IDF."""
    lsi_iterations: int = 7
    """Block Krylov iterations, more than for the embedding since LSI has no second pass."""
    baseline_lsi_bin_width: int = 50_000
    """Bases per bin of the uncorrected LSI that the protocols are compared with: the scale of a domain."""

    # PATTY's scores
    score_tile_width: int = 500
    """Bases per tile on which scores are computed, as in the PATTY paper."""
    score_tile_count: int = 25_000
    """The number of tiles that are scored, as in the paper. It bounds the dense matrix of scores."""
    tile_selection_cluster_count: int = 20
    """Tiles are ranked by their deviance between this many k-means clusters: more than the cell types of a
    typical sample, so that a rare type can have a cluster."""
    paper_dimension_count: int = 50
    """The dimensions of the paper protocol's LSI and PCA."""
    paper_pca_bin_count: int = 10_000
    """The paper's PCA uses this many of the most variable bins."""
    max_pca_cells: int = 10_000
    """The PCA is fitted on at most this many cells, which bounds its dense input at 400 MB."""


DEFAULT_PARAMETERS = ClusteringParameters()
