"""Upper limits on the size of inputs, which are documented in docs/inputs.md."""

MAX_LINE_BYTES = 1_000_000
MAX_CONTIGS = 500_000
MAX_COORDINATE = 2_140_000_000  # low enough that an extended read cannot overflow int32
MAX_BINS = 200_000_000
