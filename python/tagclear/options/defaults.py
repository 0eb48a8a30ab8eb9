"""The choices of options, and the defaults that code outside the declarations also uses."""

MODEL = "published"
TRACKS = ("score", "corrected")
ALL_TRACKS = ("score", "corrected", "bias", "cuttag", "atac")
CORRECTION = "fitted"
CORRECTIONS = (CORRECTION, "score")

FDR = 0.01
SHAPE = "auto"
SHAPES = (SHAPE, "broad", "narrow")

FORMAT = "auto"
TEXT_FORMATS = ("fragments", "bed", "tagalign", "mates", "bedpe", "bedgraph")
TRACK_FORMATS = ("bigwig", "bedgraph")  # these hold coverage; the other formats hold reads
FORMATS = (FORMAT, *TEXT_FORMATS, "bam", "cram", "sam", "bigwig", "arrow")
SITE_LIST_FORMAT = "sites"  # the format of a list of accessible sites, used in place of ATAC

PROTOCOL = "filtered"
PROTOCOLS = (PROTOCOL, "paper")
TRACK_GROUPINGS = ("auto", "sample", "condition")
CELL_BIN_SIZE = 5_000
MIN_FRAGMENTS = 100
NEIGHBORS = 10

MEASURE = "mean"
MEASURES = (MEASURE, "count")

METHODS = (
    "jmnorm",
    "tsnorm",
    "tsnorm-cbg",
    "manorm",
    "s3norm",
    "s3norm-cross",
    "qtnorm",
    "qtnorm-2part",
    "harmony",
)
NORMALIZATION_PROTOCOL = "units"
NORMALIZATION_PROTOCOLS = (NORMALIZATION_PROTOCOL, "paper")
MATRIX_FDR = 0.1

FAMILIES = ("logistic", "forest", "boosting", "cnn", "mlp", "lstm", "gru")
FEATURES = ("cuttag+atac",)
CANDIDATE_FDR = 0.01

SCENARIO = "standard"
SCENARIOS = (
    SCENARIO,
    "nucleosomes",
    "wide-bias",
    "weak-mark",
    "large-domains",
    "diploid-large-domains",
    "amplified",
)

SEED = 0
