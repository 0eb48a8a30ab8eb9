"""The assembly tables, which are read from bioframe's data files, agree with its public functions."""

import bioframe
import pytest

from tagclear.io.assemblies import load_assembly

# All assemblies except danRer11, for which bioframe 0.8.0 returns danRer10, and wuhCor1, which it omits.
PUBLIC_ASSEMBLIES = [
    "ce10",
    "ce11",
    "danRer10",
    "dm3",
    "dm6",
    "hg19",
    "hg38",
    "hs1",
    "mm9",
    "mm10",
    "mm39",
    "sacCer3",
]


@pytest.mark.parametrize("name", PUBLIC_ASSEMBLIES)
def test_lengths_and_aliases_match_bioframe(name):
    expected = bioframe.assembly_info(name, roles=["assembled"], units=["primary"])
    genome = load_assembly(name)
    assert list(genome.lengths.items()) == list(expected.chromsizes.items())
    assert genome.aliases == expected.alias_dict


def test_danrer11_has_its_own_table():
    assert load_assembly("danRer11").aliases["NC_007112.7"] == "chr1"
    assert load_assembly("danRer11").lengths != load_assembly("danRer10").lengths
