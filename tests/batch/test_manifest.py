import sys
import zipfile
from dataclasses import replace
from datetime import date
from pathlib import Path

import openpyxl
import pytest

from napari_her2 import Her2Error, open_case
from napari_her2.batch.folder import read_folder
from napari_her2.batch.manifest import read_manifest

CLEAN = "case,path,assay,mpp,kit,ihc\n007,a/é.svs,ihc,0.25,,\n7,f.jpg,ish,,dako,2+\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "m.csv").write_bytes(text.encode(encoding))
    return [replace(entry, source="") for entry in read_manifest(tmp_path / "m.csv", {}).entries]


def test_a_clean_manifest(tmp_path):
    first, second = read(tmp_path, CLEAN)
    assert (first.case, first.paths, first.mpp) == ("007", (tmp_path / "a" / "é.svs",), 0.25)
    assert (second.case, second.kit.her2, second.ihc) == ("7", "red", "2+")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffsep=;\r\nCohort, 2027;;\r\n\r\n"
        + CLEAN.replace(",", ";").replace("0.25", "0,25").replace("\n", "\r\n")
        + ";;;;;\r\n",
        'Notes, CASE ,Path,Assay,MPP,Kit,IHC\n"x,\ny",007, a\\é.svs ,IHC,"0,25"\n\n,7,./f.jpg,ISH,,Dako,2\n',
        CLEAN.replace(",", "\t"),
    ],
)
def test_what_spreadsheets_save_reads_the_same(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.25", "fine", "row 2: 'fine' is not a pixel size"),
        ("0.25", "250", "row 2: a pixel size of 250 µm is not plausible"),
        ("dako", "", "row 3: name the kit"),
        (",ish,", ",pcr,", "row 3: 'pcr' is not an assay"),
        ("\n7,", "\n../7,", "row 3: '../7' cannot be the name"),
        ("\n7,", "\n,", "row 3: the case is empty"),
        ("f.jpg", "a/é.svs", "row 3: é.svs is listed already"),
        ("0.25", "0,25", "row 2"),
        ("path", "where", "no header row"),
        ("ihc\n007,a/é.svs,ihc,0.25,,", 'ihc,notes\n007,a/é.svs,ihc,0.25,,,"see', "row 2: a quotation mark"),
        ("\n7,", "\nnul .x,", "cannot be the name"),
    ],
)
def test_a_mistake_is_named_with_its_row(tmp_path, old, new, message):
    with pytest.raises(Her2Error, match=message):
        read(tmp_path, CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("encoding", "separator"), [("cp1252", ","), ("cp1252", ";"), ("utf-16", "\t"), ("utf-8", ",")]
)
@pytest.mark.parametrize("case", ["Müller", "Søren Åberg", "Núñez", "Cœur", "ÄÖÜ-ß€§°"])
def test_excels_kinds_of_text_read_the_same(tmp_path, encoding, separator, case):
    text = CLEAN.replace("007", case).replace(",", separator).replace("\n", "\r\n")
    first, second = read(tmp_path, text, encoding)
    assert (first.case, first.paths, second.ihc) == (case, (tmp_path / "a" / "é.svs",), "2+")
    assert len(read_manifest(tmp_path / "m.csv", {}).notes) == (encoding == "cp1252")


def test_another_code_page_is_never_misread_in_silence(tmp_path):
    read(tmp_path, CLEAN.replace("007", "Łukasz"), "cp1250")
    assert "Windows text, with £ukasz" in read_manifest(tmp_path / "m.csv", {}).notes[0]
    with pytest.raises(Her2Error, match="CSV UTF-8"):
        read(tmp_path, CLEAN.replace("007", "Šťastný"), "cp1250")


HEADER = ["case", "path", "assay", "mpp", "kit", "ihc"]


def workbook(tmp_path, edit=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(tmp_path / "m.xlsx")
    return read_manifest(tmp_path / "m.xlsx", {})


def test_a_workbook_reads_the_same(tmp_path):
    rows = [["007", "a/é.svs", "ihc", 0.25], [], [7, " f.jpg", "ish", None, "dako", 2]]
    entries, notes = workbook(tmp_path, slides=[[], ["Cohort", date(2027, 1, 2)], HEADER, *rows])
    assert [replace(entry, source="") for entry in entries] == read(tmp_path, CLEAN)
    assert ([entry.source for entry in entries], notes) == (["m.xlsx, row 4", "m.xlsx, row 6"], [])


def test_numbers_in_a_workbook_are_read_as_they_are_typed(tmp_path):
    rows = [["case", "path", "assay", "her2", "cen17", "ihc", "seen"], [202700001234, "a.tif", "ish", 2, 3, 0, "#N/A"]]
    (entry,), notes = workbook(tmp_path, lambda book: setattr(book["a"]["A2"], "number_format", "0" * 13), a=rows)
    assert (entry.case, entry.kit[:2], entry.ihc) == ("202700001234", ("2", "3"), "0")
    assert "007 is read as 7" in notes[0]


def test_every_sheet_is_read_or_named(tmp_path):
    a, b, old = ([HEADER, [name, f"{name}.svs", "ihc"]] for name in "ABC")
    entries, notes = workbook(
        tmp_path, lambda book: setattr(book["old"], "sheet_state", "hidden"), key=[["a legend"]], a=a, b=b, old=old
    )
    assert [(e.case, e.source) for e in entries] == [(n, f"m.xlsx, sheet '{n.lower()}', row 2") for n in "AB"]
    assert notes == [
        "The hidden sheet 'old' of m.xlsx is ignored.",
        "m.xlsx, sheet 'key' has no header row, and is ignored.",
    ]


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    rows = [HEADER, ["A", "a.svs", "ihc", 0.5], [None, "b.svs", "ihc"]]
    entries, _ = workbook(tmp_path, lambda book: [book["a"].merge_cells(span) for span in ("A2:A3", "D2:D3")], a=rows)
    assert [(entry.case, entry.mpp) for entry in entries] == [("A", 0.5)] * 2


@pytest.mark.parametrize(
    ("case", "score", "message"),
    [
        (date(2027, 3, 1), 2, "row 2: the case has become the date 2027-03-01"),
        (12345678901234567, 2, "row 2: the case has become the rounded number"),
        ("1,23457E+11", 2, "row 2: the case has become the rounded number"),
        ("#REF!", 2, "row 2: the case is the spreadsheet's error #REF!"),
        ("A", "#N/A", "row 2: the ihc is the spreadsheet's error #N/A"),
        ("A", "=1+1", "cell F2: its formula has no value"),
    ],
)
def test_what_excel_has_made_of_a_cell_is_named(tmp_path, case, score, message):
    with pytest.raises(Her2Error, match=message):
        workbook(tmp_path, a=[HEADER, [case, "a.jpg", "ish", None, "dako", score]])


def test_an_opendocument_sheet_is_read(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, line.split(',')))}</table:table-row>" for line in CLEAN.split()
    )
    with zipfile.ZipFile(tmp_path / "m.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    assert [replace(e, source="") for e in read_manifest(tmp_path / "m.ods", {}).entries] == read(tmp_path, CLEAN)
    with zipfile.ZipFile(tmp_path / "locked.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr(
            "META-INF/manifest.xml", "<manifest:file-entry><manifest:encryption-data/></manifest:file-entry>"
        )
    with pytest.raises(Her2Error, match="protected by a password"):
        read_manifest(tmp_path / "locked.ods", {})


def test_a_damaged_or_oversized_workbook_is_named(tmp_path, monkeypatch):
    with pytest.raises(Her2Error, match="reaches row 1000 and column 16384"):
        workbook(tmp_path, lambda book: book["a"].cell(1000, 16384, "x"), a=[HEADER])
    monkeypatch.setattr("napari_her2.batch.sheets.MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(Her2Error, match="unpacks to over"):
        read_manifest(path := tmp_path / "m.xlsx", {})
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(Her2Error, match="is damaged"):
        read_manifest(path, {})


def test_a_folders_names_give_the_cases_and_the_assays(tmp_path):
    for name in (
        "A/SLN2.svs",
        "A/HER2.svs",
        "A/HER2 FISH/1_DAPI.tif",
        "A/HER2 FISH/1_FITC.tif",
        "B node.ndpi",
        "A/notes.txt",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    found = [(entry.case, entry.assay, len(entry.paths)) for entry in read_folder(tmp_path, {"kit": "dako"}).entries]
    assert found == [("A", "ish", 2), ("A", "ihc", 1), ("A", "metastasis", 1), ("B node", "metastasis", 1)]
    (tmp_path / "A" / "ER.svs").touch()
    with pytest.raises(Her2Error, match=r"ER\.svs does not say"):
        read_folder(tmp_path, {"kit": "dako"})


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_link_back_up_lists_no_slide_twice(tmp_path):
    (tmp_path / "A").mkdir()
    (tmp_path / "A" / "node.svs").touch()
    (tmp_path / "A" / "all").symlink_to(tmp_path)
    assert len(read_folder(tmp_path, {}).entries) == 1


def test_a_folder_that_cannot_be_listed_is_named(tmp_path):
    with pytest.raises(Her2Error, match="gone cannot be read"):
        read_folder(tmp_path / "gone", {})


@pytest.mark.parametrize(
    "heading", ["IHC score", "ihc_score", "HER2 IHC", "IHC-Result", "HER2 score", "IHC score (0-3+)"]
)
def test_the_obvious_spellings_of_a_heading_and_an_assay_are_read(tmp_path, heading):
    text = CLEAN.replace("case,path,assay,mpp,kit,ihc", f"Case ID,File name,Assay,µm/px,ISH kit,{heading}")
    assert read(tmp_path, text.replace(",ish,", ",HER2 FISH,")) == read(tmp_path, CLEAN)


def test_every_column_that_is_ignored_is_named(tmp_path):
    (tmp_path / "m.csv").write_text("case,path,assay,file,Immuno,,\nA,a.svs,Nodes,x,3+,y,\nA,b.svs,SISH,,,,")
    entries, notes = read_manifest(tmp_path / "m.csv", {"kit": "ventana"})
    assert [entry.assay for entry in entries] == ["metastasis", "ish"]
    assert notes == ["These columns of m.csv are ignored: 'file', 'Immuno', number 6."]


@pytest.mark.parametrize(("header", "message"), [("ihc,IHC score", "two columns"), ("kit,HER2", "probe's colour")])
def test_an_ihc_score_in_doubt_is_refused(tmp_path, header, message):
    with pytest.raises(Her2Error, match=message):
        read(tmp_path, f"case,path,assay,{header}\nA,a.svs,ihc,,3+")


def test_a_file_that_may_be_a_slide_is_listed_and_the_rest_are_named(tmp_path):
    for name in ("node 1.svs", "node 2.isyntax", "scan.kfb", "notes.txt"):
        (tmp_path / "A").mkdir(exist_ok=True)
        (tmp_path / "A" / name).touch()
    entries, notes = read_folder(tmp_path, {})
    assert [(entry.case, entry.assay) for entry in entries] == [("A", "metastasis"), ("A", "metastasis"), ("A", "")]
    assert notes == [f"These are not slides: {Path('A', 'notes.txt')}."]


def test_slides_that_lie_in_a_cases_folder_are_listed(tmp_path):
    (open_case(tmp_path / "A", create=True).folder / "predictions" / "a.zarr").mkdir(parents=True)
    (tmp_path / "A" / "node.svs").touch()
    assert [entry.paths[0].name for entry in read_folder(tmp_path, {}).entries] == ["node.svs"]
