"""Builds the command lines of tagclear and of the peer programs that it is compared with."""

import os
import shlex
import shutil
import subprocess
import sys
from functools import cache

from paths import OUTPUT_DIRECTORY, REPOSITORY_ROOT, WORK_DIRECTORY
from timing import print_skipped_row

TAGCLEAR = [sys.executable, "-m", "tagclear"]
# An Rscript whose library has the peer packages.
BIOCONDUCTOR_RSCRIPT = shlex.split(os.environ.get("BIOCONDUCTOR_RSCRIPT", "Rscript"))


def make_tagclear_command(*arguments):
    """Return a quiet tagclear command that writes to `OUTPUT_DIRECTORY`."""
    return [*TAGCLEAR, *arguments, "--out", OUTPUT_DIRECTORY, "--quiet"]


def make_python_command(code):
    return [sys.executable, "-c", code]


@cache
def _install_r_package():
    """Install this repository's R package into a private library, and return the library's path."""
    library = WORK_DIRECTORY / "r-library"
    library.mkdir(exist_ok=True)
    run_shell_script(
        'rm -rf "$2/source" && mkdir "$2/source" && '
        'tar -C "$1" -c DESCRIPTION NAMESPACE pyproject.toml python R inst | '
        'tar -x -C "$2/source" && R CMD INSTALL -l "$2" "$2/source" > "$2/log" 2>&1',
        REPOSITORY_ROOT,
        library,
    )
    return library


def make_rscript_command(*arguments):
    """Return an Rscript command that uses this repository's R package and the current Python interpreter."""
    libraries = str(_install_r_package())
    if os.environ.get("R_LIBS"):
        libraries += os.pathsep + os.environ["R_LIBS"]
    return ["env", f"R_LIBS={libraries}", f"RETICULATE_PYTHON={sys.executable}", "Rscript", *arguments]


def make_upstream_command(variable, *arguments):
    """Return the command in the environment variable `variable`, followed by `arguments`.

    The command runs the authors' original program, which is not distributed with tagclear. If `variable` is
    not set, print a table row that reports it and return None.
    """
    if variable not in os.environ:
        print_skipped_row(variable, "not set")
        return None
    return [*shlex.split(os.environ[variable]), *arguments]


@cache
def find_program(name):
    """Return the path of the executable `name`, or None after printing once that it is not installed."""
    path = shutil.which(name)
    if path is None:
        print_skipped_row(name, "not installed")
    return path


def try_command(command):
    """Run `command`, discarding its output, and return True if its exit status is 0."""
    return subprocess.run(list(map(str, command)), capture_output=True, check=False).returncode == 0


def run_shell_script(script, *arguments):
    """Run `script` in bash with `arguments` as $1, $2, ..., and raise CalledProcessError if it fails."""
    subprocess.run(["bash", "-o", "pipefail", "-ec", script, "bash", *map(str, arguments)], check=True)
