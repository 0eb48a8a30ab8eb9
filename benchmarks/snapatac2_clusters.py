"""Clusters cells by SnapATAC2's standard workflow.

Usage: `python snapatac2_clusters.py FRAGMENTS SIZES BIN_SIZE OUTPUT`
"""

import sys
from pathlib import Path

import snapatac2 as snap

if __name__ == "__main__":
    fragments_path, sizes_path, bin_size, output_path = sys.argv[1:]
    size_rows = map(str.split, Path(sizes_path).read_text().splitlines())
    chrom_sizes = {chrom: int(size) for chrom, size in size_rows}
    adata = snap.pp.import_fragments(
        fragments_path, chrom_sizes, min_num_fragments=50, sorted_by_barcode=False
    )
    snap.pp.add_tile_matrix(adata, bin_size=int(bin_size))
    snap.pp.select_features(adata, n_features=250_000)
    snap.tl.spectral(adata)
    snap.pp.knn(adata)
    snap.tl.leiden(adata, key_added="cluster")
    adata.obs[["cluster"]].to_csv(output_path, sep="\t")
