"""The table readers accept the formats that other programs write."""

import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import tagclear
from support import ROOT, make_marks_frame
from tagclear import TagclearError, TagclearWarning
from tagclear.io.models import read_model
from tagclear.io.tables.cells import read_cell_labels, read_cell_list, read_embedding
from tagclear.io.tables.expression import read_expression
from tagclear.io.tables.genes import read_gene_list, read_genes
from tagclear.io.tables.matrices import read_matrix
from tagclear.io.tables.regions import read_fold_enrichments, read_regions
from tagclear.io.tables.sheet import read_sheet


@pytest.fixture
def table_writer(write):
    """A function that writes `text` to the file `name`, replacing each | with a tab."""
    return lambda text, name="t.txt": write(name, text.replace("|", "\t"))


REGION_TABLES = {
    "R, with row numbers": '"","chr","start","end"\n"1",4,1e+05,100500\n"2",7,20,90\n',
    "R's short header": '"chr" "start" "end"\n"a" 4 1e+05 100500\n"b" 7 20 90\n',
    "R, row numbers and no header": "1|chr4|100000|100500\n2|chr7|20|90\n",
    "GRanges": '"","seqnames","start","end","width","strand"\n'
    '"1","4",100001,100500,500,"*"\n"2","7",21,90,70,"*"\n',
    "pandas, unnamed": ",0,1,2\n0,4,100000,100500\n1,7,20,90\n",
    "pandas, unnamed, no index": "0,1,2\n4,100000,100500\n7,20,90\n",
    "a header without the last name": "chr|start|end\n4|100000|100500|7\n7|20|90|3\n",
    "another order": "end,name,start,chrom\n100500,a,100000,4\n90,b,20,7\n",
    "a width column with 0-based starts": "chrom|start|end|width\n4|100000|100500|500\n7|20|90|70\n",
    "thousands": 'Peaks,,\nchr,start,end\nchr4,"100,000","100,500"\nchr7,20,90\n',
    "SAF": "GeneID|Chr|Start|End|Strand\na|4|100001|100500|+\nb|7|21|90|-\n",
    "SAF with no header": "peak1|4|100001|100500|.\npeak2|7|21|90|.\n",
    "SAF with numbers for ids": "1|chr4|100001|100500|+\n2|chr7|21|90|+\n",
    "BED with a strand in column 5": "4|100000|100500|200000|+\n7|20|90|100|-\n",
    "findPeaks": "# HOMER Peaks\n#\n#PeakID|chr|start|end|strand|Normalized Tag Count\n"
    "chr4-1|chr4|100001|100500|+|8.5\nchr7-1|chr7|21|90|+|3.0\n",
    "mergePeaks": "#name (cmd = mergePeaks a b)|chr|start|end|strand\n"
    "M-1|chr4|100001|100500|+\nM-2|chr7|21|90|+\n",
    "MACS's xls": "# Command line: callpeak, and more\n\nchr|start|end|length|abs_summit|name\n"
    "chr4|100001|100500|500|100200|p1\nchr7|21|90|70|50|p2\n",
    "SEACR": "chr4|100000|100500|812.5|9.1|chr4:100100-100200\nchr7|20|90|40|2|chr7:30-40\n",
    "a track line": 'track name="a b"\nbrowser position chr4\nchr4|100000|100500\nchr7|20|90\n',
    "GTF": 'chr4|x|gene|100001|100500|.|+|.|gene_id "a";\nchr7|x|gene|21|90|.|+|.|gene_id "b";\n',
}


@pytest.mark.parametrize("format_name", REGION_TABLES)
def test_region_coordinates_are_converted_to_zero_based(table_writer, format_name):
    ids = read_regions(table_writer(REGION_TABLES[format_name])).format_ids().to_pylist()
    assert [region_id.removeprefix("chr") for region_id in ids] == ["4:100000-100500", "7:20-90"]


@pytest.mark.parametrize("chrom", ["X", "Chromosome", "chr", "V1"])
def test_first_region_is_not_parsed_as_header(table_writer, chrom):
    assert read_regions(table_writer(f"{chrom}|0|9\n2|5|9\n")).contigs == [chrom, "2"]


def test_dataframe_coordinates_are_located_by_column_name():
    frame = pd.DataFrame({"n": [5], "End": [9.0], "Start": [2], "Chromosome": ["a\tb"]}, ["row"])
    assert read_regions(frame).format_ids().to_pylist() == ["a\tb:2-9"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1|1\nchr1|5|9\nchr1|7|9\n", "line 1: 2 columns"),
        ("chr1|NA|NA\nchr1|5|9\nchr1|7|9\n", "line 1: column 2 is 'NA'"),
        ("chr1|1|9|a\nchr1|5|9|b\nchr1|7|9", "line 3: 3 columns"),
        ("chr1|1|9\nchr1|5.5|9\n", "line 2: column 2 is '5.5'"),
        ("chr1|1|9\n\nchr1|9|5\n", "line 3: the end is before"),
        ("chr1|1|9\nTotal|1|9\n", "ends with a row named Total"),
        ("1|4|500|900\n2|4|1000|2000\n", "name them in a header"),
        ("chr1|1|9e9\n", "line 1: .* limit"),
        ("GeneID|Chr|Start|End\na|chr1|0|9\n", "line 2: the start is 0"),
    ],
)
def test_invalid_regions_are_rejected(table_writer, text, message):
    with pytest.raises(TagclearError, match=message):
        read_regions(table_writer(text))


def test_fold_enrichment_is_located_by_name_or_index(table_writer):
    xls = "chr|start|end|length|abs_summit|pileup|-log10(pvalue)|fold_enrichment\nc|1|9|9|4|20|7.5|3.25\n"
    for text in (xls, "c|0|9|p|75|.|3.25|7.5|6.1|4\n", "fold_enrichment|chrom|start|end\n3.25|c|0|9\n"):
        regions, folds = read_fold_enrichments(table_writer(text))
        assert regions.format_ids().to_pylist() == ["c:0-9"]
        assert folds.tolist() == [3.25]


def test_strand_may_be_the_first_column(table_writer):
    genes = read_genes(table_writer("strand|chrom|start|end|name\n-|c|0|9|A\n+|c|20|30|B\n"))
    expected = read_genes(table_writer("chrom|start|end|name|strand\nc|0|9|A|-\nc|20|30|B|+\n"))
    assert genes.strand.tolist() == expected.strand.tolist() == [-1, 1]


MATRIX_TABLES = {
    "featureCounts": "# Program:featureCounts; Command:x\nGeneid|Chr|Start|End|Strand|Length|A|B\n"
    "p|c|1|9|+|9|1|2\nq|c|11|20|+|10|3|0\n",
    "GRanges": '"","seqnames","start","end","width","strand","A","B"\n'
    '"1","c",1,9,9,"*",1,2\n"2","c",11,20,10,"*",3,0\n',
    "multicov with names": "chrom|start|end|name|score|strand|A|B\nc|0|9|p|500|.|1|2\nc|10|20|q|90|.|3|0\n",
    "deepTools": "#'chr'|'start'|'end'|'A'|'B'\nc|0|9|1.0|2.0\nc|10|20|3.0|nan\n",
    "a text column between marks": "region,A,near,B\nc:0-9,1,TP53,2\nc:10-20,3,,0\n",
    "trailing commas": "region,A,B,\nc:0-9,1,2,\nc:10-20,3,0,\n",
}


@pytest.mark.parametrize("format_name", MATRIX_TABLES)
def test_annotation_columns_are_not_read_as_marks(table_writer, format_name):
    matrix = read_matrix(table_writer(MATRIX_TABLES[format_name]), "m")
    assert matrix.ids.to_pylist() == ["c:0-9", "c:10-20"]
    assert matrix.marks == ["A", "B"]
    assert matrix.values.tolist() == [[1, 3], [2, 0]]


def test_normalization_preserves_annotation_columns(write, tmp_path):
    start = np.arange(300) * 500 + 1
    annotation = pd.DataFrame(
        {"seqnames": "chr1", "start": start, "end": start + 99, "width": 100, "strand": "*"}
    )
    samples = {
        name: annotation.join(make_marks_frame(seed, 300).reset_index(drop=True)).assign(FDR="1.5e+00")
        for name, seed in (("a", 1), ("b", 2))
    }
    marks = list(make_marks_frame(1).columns)
    unannotated_samples = {name: frame[marks] for name, frame in samples.items()}
    expected = tagclear.normalize_marks(unannotated_samples, k=1, quiet=True)["a"]

    frame_result = tagclear.normalize_marks(samples, k=1, quiet=True)["a"]
    paths = {name: write(f"{name}.csv", frame.to_csv()) for name, frame in samples.items()}
    tagclear.normalize_marks(paths, k=1, out=tmp_path / "out", quiet=True)
    file_result = pd.read_csv(tmp_path / "out/a.tsv", sep="\t", dtype={"FDR": str})

    assert list(frame_result.columns) == list(samples["a"].columns)
    for result in (frame_result, file_result):
        pd.testing.assert_frame_equal(result.drop(columns=marks), samples["a"].drop(columns=marks))
        np.testing.assert_allclose(result[marks], expected, rtol=1e-5)


def test_numeric_first_column_is_a_mark_unless_strictly_increasing(table_writer):
    assert read_matrix(table_writer("Pol2|CBP\n4|1\n2|3\n"), "m").marks == ["Pol2", "CBP"]
    text = "window|CBP\n" + "".join(f"{row}|{row % 3}\n" for row in range(20))
    with pytest.warns(TagclearWarning, match="window increases in every row"):
        assert read_matrix(table_writer(text), "m").marks == ["CBP"]


def test_multi_exon_genes_are_indexed_by_id(table_writer):
    text = "Geneid|Chr|Start|End|Strand|Length|A\ng|c;c|1;50|9;60|+;+|20|4\nh|c|70|80|+|11|5\n"
    assert read_matrix(table_writer(text), "m").to_frame().A.to_dict() == {"g": 4, "h": 5}


def test_duplicate_row_is_dropped_with_one_warning(write):
    frame = make_marks_frame(0, 300)
    path = write("m.tsv", pd.concat([frame, frame[7:8]]).to_csv(sep="\t"))
    with pytest.warns(TagclearWarning, match="count once, on line 302") as recorded_warnings:
        result = tagclear.normalize_marks({"a": frame, "b": path}, k=1, threads=2, quiet=True)
    assert result["b"].index.equals(frame.index)
    assert sum("once" in str(warning.message) for warning in recorded_warnings) == 1


EXPRESSION_TABLES = {
    "RSEM": "gene_id|transcript_id(s)|length|effective_length|expected_count|TPM|FPKM\n"
    "A|t1,t2|900|700|0|0|0\nB|t3|400|200|31|2.5|1.9\n",
    "salmon": "Name|Length|EffectiveLength|TPM|NumReads\nA|900|700|0|0\nB|400|200|2.5|31\n",
    "kallisto": "target_id|length|eff_length|est_counts|tpm\nA|900|700|0|0\nB|400|200|31|2.5\n",
    "StringTie": "Gene ID|Gene Name|Reference|Strand|Start|End|Coverage|FPKM|TPM\n"
    "A|-|1|+|5|90|0|0|0\nB|b|1|-|200|600|7|1.9|2.5\n",
    "featureCounts": "# Program\nGeneid|Chr|Start|End|Strand|Length|x.bam\n"
    "A|1|5|9|+|5|0\nB|1|20|29|+|10|2.5\n",
    "htseq": "A|0\nB|2.5\n__no_feature|900\n",
    "GCT": "#1.2\n2|1\nName|Description|liver\nA|a|0\nB|b|2.5\n",
    "title": "Expression in K562, 2024\n\ngene,TPM\nA,0\nB,2.5\n",
    "genes last": "level,gene\n0,A\n2.5,B\n",
    "comment": "# from a pipeline\nA|0\nB|2.5\n",
    "sep=": "sep=;\ngene;level\nA;0\nB;2,5\n",
    "row numbers": '"","gene","level"\n"3","A",0\n"8","B",2.5\n',
}


@pytest.mark.parametrize("format_name", EXPRESSION_TABLES)
def test_only_expression_columns_and_gene_rows_are_read(table_writer, format_name):
    expression = read_expression(table_writer(EXPRESSION_TABLES[format_name]))
    assert expression.index.tolist() == ["A", "B"]
    assert expression.to_numpy().tolist() == [[0], [2.5]]


def test_expression_keeps_its_column_names(table_writer):
    for text in ("gene,K562,HeLa,\nA,1,2,\n", "gene,K562,HeLa,\nA,1,2\n", '"K562" "HeLa"\n"A" 1 2\n'):
        assert read_expression(table_writer(text)).loc["A"].to_dict() == {"K562": 1, "HeLa": 2}
    frame = pd.DataFrame({"gene": ["A"], "length": [900], "TPM": [3.0], "FPKM": [2.0]})
    assert read_expression(frame).to_dict() == {"TPM": {"A": 3}}


@pytest.mark.parametrize(
    ("text", "candidates", "column"),
    [
        ("N_unmapped|9|9|9\nA|8|1|7\n", "2, 3, 4", "4"),
        ("gene,wt_counts,wt_TPM\nA,80,7\n", "wt_counts, wt_TPM", "wt_tpm"),
    ],
)
def test_multiple_measures_require_column_selection(table_writer, text, candidates, column):
    path = table_writer(text)
    with pytest.raises(TagclearError, match=f"could be the expression: {candidates}. Name one"):
        read_expression(path)
    assert read_expression(f"{path}:{column}").to_numpy().tolist() == [[7]]


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ["1,250", "830"], None),
        ("\t", ["1,250", "0.5"], None),
        (";", ["1.250", "830"], None),
        (",", ["1,250", "2,000.5"], [1250, 2000.5]),
        (";", ["1.250", "2.000,5"], [1250, 2000.5]),
        ("\t", ["1,250", "0,5"], [1.25, 0.5]),
        (";", ["1,250", "830"], [1.25, 830]),
        (",", ["1 250", "8e2"], [1250, 800]),
    ],
)
def test_all_readers_parse_numbers_identically(write, separator, cells, expected):
    frame = pd.DataFrame({"sample": ["a", "b"], "mark": "m", "scale_factor": cells})
    path = write("t", frame.to_csv(sep=separator, index=False))
    for read_values in (
        lambda: [float(row["scale_factor"]) for _, row in read_sheet(path, ["scale_factor"])[1]],
        lambda: read_matrix(path, "m").values[0].tolist(),
        lambda: read_expression(path).scale_factor.tolist(),
        lambda: read_embedding(f"{path}:scale_factor", None)[0].tolist(),
    ):
        if expected:
            assert read_values() == expected
        else:
            with pytest.raises(TagclearError, match="decimals or thousands"):
                read_values()


@pytest.mark.parametrize(
    "text",
    ["A,B,C", "A B C\n", "A, B, C\n", "A|B|C\n", "gene\nA\nB\nC\n", '"","x"\n"1","A"\n"2","B"\n"3","C"\n'],
)
def test_gene_list_formats_give_the_same_names(table_writer, text):
    assert read_gene_list(table_writer(text)) == ["A", "B", "C"]


def format_gff(*rows):
    """Return GFF text for `rows` of (feature type, start|end, strand, attributes)."""
    return "".join(
        f"c|x|{feature_type}|{span}|.|{strand}|.|{attributes}\n"
        for feature_type, span, strand, attributes in rows
    )


GENE_TABLES = {
    "quoted BED": '"c" 99 500 "A;1" 0 "+"\n"c" 999 2000 "B" 0 "-"\n',
    "BED with commas": "c,99,500,A;1,0,+\nc,999,2000,B,0,-\n",
    "UCSC": "#bin|name|chrom|strand|txStart|txEnd|name2\n585|NM_1|c|+|99|500|A;1\n585|NM_2|c|-|999|2000|B\n",
    "BioMart": "Gene stable ID,Chromosome/scaffold name,Gene start (bp),Gene end (bp),Strand,Gene name\n"
    "E1,c,100,500,1,A;1\nE2,c,1000,2000,-1,B\n",
    "a semicolon in a name": format_gff(
        ("gene", "100|500", "+", 'gene_id "1"; gene_name "A;1";'),
        ("gene", "1000|2000", "-", 'gene_id "B"; havana_gene "no";'),
    ),
    "RefSeq's GTF": format_gff(
        ("gene", "100|500", "+", 'gene_id "A_1"; transcript_id ""; gbkey "Gene"; gene "A;1";'),
        ("gene", "1000|2000", "-", 'gene_id "B"; transcript_id ""; gene_biotype "x"; gene "B";'),
    ),
    "exons only": format_gff(
        ("exon", "100|200", "+", 'gene_id "A;1";'),
        ("exon", "400|500", "+", 'gene_id "A;1";'),
        ("exon", "1000|2000", "-", 'gene_id "B";'),
    ),
    "an added gene with exons only": format_gff(
        ("gene", "100|500", "+", 'gene_id "A;1";'), ("exon", "1000|2000", "-", 'gene_id "B";')
    ),
    "GFF3": "##gff-version 3\n"
    + format_gff(
        ("chromosome", "1|9000", ".", "ID=chromosome:c"),
        ("gene", "100|500", "+", "ID=gene:1;Name=A%3B1"),
        ("mRNA", "100|500", "+", "ID=t;Parent=gene:1;Name=A-201"),
        ("ncRNA_gene", "1000|2000", "-", "ID=gene:2;Name=B"),
    )
    + "###\n##FASTA\n>c\n"
    + "ACGT\n" * 20,
}


@pytest.mark.parametrize("format_name", GENE_TABLES)
def test_annotation_formats_give_the_same_genes(table_writer, format_name):
    genes = read_genes(table_writer(GENE_TABLES[format_name]))
    assert genes.names == ["A;1", "B"]
    assert genes.tss.tolist() == [99, 1999]
    assert genes.bodies.format_ids().to_pylist() == ["c:99-500", "c:999-2000"]


def test_ensembl_ids_match_regardless_of_version(table_writer):
    genes = read_genes(table_writer(format_gff(("gene", "1|9", "+", 'gene_id "ENSG07.5_2"; gene_name "A";'))))
    for name in ("ENSG07", "ENSG07.9", "ENSG07.5_3"):
        assert genes.find_name_indices(["other", name, "ENSG07.5_PAR_Y"], "the list").tolist() == [1]


def test_multiple_label_columns_require_column_selection(table_writer):
    path = table_writer('"","orig.ident","nCount","type"\n"s#AC","s",1800,"T"\n"s#GT","s",950,"B"\n')
    for source in (path, pd.read_csv(path, index_col=0)):
        with pytest.raises(TagclearError, match=r"could be the groups: orig\.ident, type\."):
            read_cell_labels(source, None, "groups")
    assert read_cell_labels(f"{path}:type", None, "groups").to_dict() == {"s#AC": "T", "s#GT": "B"}
    with pytest.raises(TagclearError, match=r"no unique column kind; it has 1, orig\.ident"):
        read_cell_labels(f"{path}:kind", None, "groups")
    table_writer("AC,own\n", "t.txt:type")
    assert read_cell_labels(f"{path}:type", None, "groups").to_dict() == {"AC": "own"}


@pytest.mark.parametrize(
    "text",
    [
        "barcode,depth,type\nAC,1800,T\nGT,950,B\nTT,700,\n",
        "AC|T\nGT|B\nTT|\n",
        "type,barcode\nT,AC\nB,GT\n,TT\n,CC\n",
        ",barcode,type\n,AC,T\n,GT,B\n",
        "AC,T\nGT,B\nTT\n",
        "TT\nAC,T\nGT,B\nCC,\n",
        '"type"\n"AC" "T"\n"GT" "B"\n',
    ],
)
def test_label_formats_give_the_same_labels(table_writer, text):
    assert read_cell_labels(table_writer(text), None, "labels").to_dict() == {"AC": "T", "GT": "B"}


def test_unlabelled_first_cell_is_not_skipped_as_title(table_writer):
    assert read_cell_list(table_writer("TT\nAC,T\nGT,B\n")).index.tolist() == ["TT", "AC", "GT"]


def test_skipped_lines_that_may_be_data_cause_a_warning(table_writer):
    with pytest.warns(TagclearWarning, match="above line 3 are taken as titles"):
        assert read_gene_list(table_writer("Up\nDown\ngene\nA\n")) == ["A"]
    with pytest.warns(TagclearWarning, match="above line 2 are taken as titles"):
        assert read_regions(table_writer("Peaks\nc|1|9\nc|11|19\n")).contigs == ["c"]


def test_trailing_commas_in_embedding_are_ignored(table_writer):
    embedding = read_embedding(table_writer("cell,u,v,\nAC,-1.5,2,\nGT,3,4,\n"), None)
    assert embedding.index.tolist() == ["AC", "GT"]
    assert embedding.to_numpy().tolist() == [[-1.5, 2], [3, 4]]


@pytest.mark.parametrize("call_column", ["is__cell_barcode", "is_cell", "is_mm10_cell_barcode"])
def test_cell_list_keeps_only_called_barcodes(table_writer, call_column):
    path = table_writer(f"barcode,total,{call_column}\nNO_BARCODE,90,0\nAC-1,700,1\nGT-1,3,0\n")
    warnings = []
    for source in (path, pd.read_csv(path)):
        assert read_cell_list(source, warnings.append).index.tolist() == ["AC-1"]
        assert "marks 1 of its 3 barcodes as cells" in warnings.pop()


def test_unclosed_quote_is_rejected_and_multiline_cell_is_accepted(table_writer):
    first_lines = "sample,mark,reads,notes\ns,m,a,fine\n"
    for rows in ('t,m,b,"\nu,m,c,"\nv,m,d,fine\n', 't,m,b,"old\nu,m,c,new\n'):
        with pytest.raises(TagclearError, match="line 3: a quote is not closed"):
            read_sheet(table_writer(first_lines + rows))
    _, rows = read_sheet(table_writer(first_lines + 't,m,b,"two\nlines"\nu,m,c,\n'))
    assert [(line, row["sample"]) for line, row in rows] == [(2, "s"), (3, "t"), (5, "u")]


def test_hash_prefixed_name_is_read_and_commented_row_causes_a_warning(table_writer):
    warnings = []
    _, rows = read_sheet(
        table_writer("sample,mark,reads\n#4,m,a\n# a note\n#old,m,b\ns,m,c\n"), on_warning=warnings.append
    )
    assert [row["sample"] for _, row in rows] == ["#4", "s"]
    assert len(warnings) == 1
    assert warnings[0].endswith("skipped, on line 4.")
    assert read_expression(table_writer("#1,5\n#2,7\n")).iloc[:, 0].to_dict() == {"#1": 5, "#2": 7}


def test_workbook_uses_visible_worksheet_and_requires_saved_formula_values(tmp_path):
    path = tmp_path / "s.xlsx"
    book = openpyxl.Workbook()
    hidden_sheet = book.active
    visible_sheet = book.create_sheet("now")
    for sheet in (hidden_sheet, visible_sheet):
        sheet.append(["sample", "mark", "reads", "scale_factor"])
        sheet.append([sheet.title, "m", "a", 1.25])
    hidden_sheet.sheet_state = "hidden"
    book.active = 1
    book.save(path)
    assert read_sheet(path)[1] == [(2, {"sample": "now", "mark": "m", "reads": "a", "scale_factor": "1.25"})]
    visible_sheet["D2"] = "=10000/800"
    book.save(path)
    with pytest.raises(TagclearError, match="formula in now!D2 has no saved value"):
        read_sheet(path)


def test_oversized_sheet_is_rejected_before_full_decompression(write, tmp_path):
    book = openpyxl.Workbook()
    for row in range(200):
        book.active.append([f"{row}" + "x" * 30_000])
    book.save(tmp_path / "s.xlsx")
    for path in (tmp_path / "s.xlsx", write("s.gz", gzip.compress(b"s,m,a\n" * 1_000_000) * 2000)):
        with pytest.raises(TagclearError, match="limit of 5,000,000 bytes"):
            read_sheet(path)


def test_linear_model_requires_only_the_documented_keys(write):
    content = json.loads((ROOT / "inst/models/H3K27ac.json").read_text())
    content = {key: value for key, value in content.items() if key not in ("format", "parameters")}
    model = read_model(write("model.json", json.dumps(content)), "file")
    assert model.weights["atac"].tolist() == content["weights"]["atac"]
