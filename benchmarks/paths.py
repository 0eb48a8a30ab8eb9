"""The directories that the benchmarks read and write."""

import os
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
REPOSITORY_ROOT = SCRIPT_DIRECTORY.parent
TEST_HELPER_DIRECTORY = REPOSITORY_ROOT / "tests/python"
PUBLIC_DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "data"

# Caches the simulated inputs between runs.
WORK_DIRECTORY = Path(os.environ.get("BENCHMARK_DIR", Path(__file__).parent / "work")).absolute()
# Deleted before each timed command.
OUTPUT_DIRECTORY = WORK_DIRECTORY / "out"
