"""Converts CRAM or SAM to uncompressed BAM with htslib, so that one decoder handles all three formats."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import IO, cast

from tagclear.io.stream import Stream, read_decompressed_blocks
from tagclear.runtime.errors import TagclearError

# All fields except the bases, qualities and template length. Without those, a CRAM requires no reference.
_REQUIRED_FIELDS = "required_fields=0x18ff"
_CONVERSION_SCRIPT = f"""
import sys, pysam
try:
    pysam.AlignmentFile(sys.argv[1], check_sq=False).close()
    pysam.view("-u", "--no-PG", "--input-fmt-option", "{_REQUIRED_FIELDS}",
               "--input-fmt-option", "decode_md=0", sys.argv[1], catch_stdout=False)
except Exception as error:
    sys.exit(str(error))
"""
_MAX_QUOTED_LOG_CHARACTERS = 300


@contextmanager
def open_as_bam(stream: Stream) -> Iterator[Stream]:
    """Yield the CRAM or SAM file at `stream.path` as a stream of BAM, which a subprocess produces."""
    if stream.path is None or not stream.path.is_file():
        raise TagclearError(f"{stream.label}: CRAM and SAM must be files, not pipes")
    command = [sys.executable, "-P", "-c", _CONVERSION_SCRIPT, str(stream.path.absolute())]
    environment = os.environ | {"REF_PATH": os.devnull}  # prevents htslib from downloading a reference
    with (
        tempfile.TemporaryFile() as log_file,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log_file, env=environment) as process,
    ):
        try:
            yield Stream.from_blocks(stream.label, _read_process_output(process, log_file, stream.label))
        finally:
            process.kill()


def _read_process_output(
    process: subprocess.Popen[bytes], log_file: IO[bytes], label: str
) -> Iterator[bytes]:
    """Yield the output of `process` in blocks, then raise TagclearError if the conversion failed."""
    yield from read_decompressed_blocks(cast(BufferedReader, process.stdout), label)
    exit_code = process.wait()
    log_file.seek(0)
    log = " ".join(log_file.read().decode("utf-8", "replace").split())
    if exit_code != 0 or "EOF marker is absent" in log:
        raise TagclearError(f"{label} is truncated or damaged ({log[-_MAX_QUOTED_LOG_CHARACTERS:]})")
