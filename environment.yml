# What `make test` needs beyond pip: R, the R packages that conda-forge has, and actionlint.
name: tagclear
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - r-base=4.5
  - rpy2
  - pytorch-cpu
  - r-dynamictreecut
  - r-ggplot2
  - r-lintr
  - r-reticulate>=1.41
  - r-rcpptoml
  - r-rmarkdown
  - r-roxygen2
  - r-seurat
  - r-testthat
  - r-withr
  - pandoc
  - actionlint
