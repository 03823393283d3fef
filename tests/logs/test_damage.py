"""Files that are cut short, stray from their format, or hold less than they seem to."""

import csv
import gzip
import zipfile

import pandas as pd
import pytest
import xlsxwriter

import bvm_pymc as bvm


def of(source, **settings):
    return bvm.read_log(source, **{"reward": "y", "arm": "arm", **settings})


LABELS = "y,arm\n" + "1,old\n0,new\n" * 3
FIXED = "arm,y\n" + "".join(f"a,{k % 3 * 7.1:.3f}\n" for k in range(12))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (LABELS + "1,ne", "log.csv"),
        ((LABELS + "1,ne").encode("utf-16"), "log.csv"),
        (gzip.compress((LABELS + "1,ne").encode()), "log.csv.gz"),
        (FIXED + "a,123.4", "log.csv"),
        (FIXED + 'a,"123', "log.csv"),
    ],
    ids=range(5),
)
def test_a_last_value_that_is_cut(read, content, name):
    with pytest.raises(bvm.LogError, match=r"data row (7|13), which looks cut short"):
        read(content, name)


@pytest.mark.parametrize(
    ("text", "is_noted"),
    [
        ("arm,y\na,7.25\na,123.456\na,123.4", True),
        ("y,arm\n1,1\n0,12\n1,12\n0,1", True),
        (FIXED + "a,123.456", False),
        (FIXED + "a,123.4\n", False),
        (LABELS + "1,new", False),
        (LABELS + "1,third", False),
        ("arm,y\na,1\na,0", False),
    ],
    ids=range(7),
)
def test_a_last_value_that_may_be_cut(read, text, is_noted):
    assert any("cut short" in note for note in read(text).notes) == is_noted


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("gap", [0, 1])
def test_two_stray_quotes_do_not_hide_rows(read, delimiter, gap):
    notes = ["x", '"best', *["x"] * gap, 'tv 27"', "x"]
    text = "arm,note,y\n" + "".join(f"a,{note},1\n" for note in notes)
    with pytest.raises(bvm.LogError, match="quote in line 3 is closed only in a later line"):
        read(text.replace(",", delimiter))


def test_prose_over_several_lines_is_one_value(read):
    assert read('arm,y,note\na,1,"Dear all\nred, blue, green\nyes, well, no"\nb,0,\n').steps == 2


@pytest.mark.parametrize(
    "value", ["x" * 140_000, '"' + "x\n" * 70_000 + '"'], ids=["line", "lines"]
)
def test_a_long_unused_value(read, value):
    limit = csv.field_size_limit()
    assert read(f"arm,note,y\na,{value},1\nb,,0\n").reward.tolist() == [1, 0]
    assert csv.field_size_limit() == limit


def workbook(path, *cells):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["arm", "y"], ["a", 1], ["b", 0]]):
            sheet.write_row(number + 1, 1, row)
        for cell in cells:
            sheet.write(*cell)
    return path


def test_formulas_that_were_never_calculated(tmp_path):
    path = workbook(tmp_path / "log.xlsx", ("C3", "=1+1"), ("C4", "=2+2"))
    with pytest.raises(bvm.LogError, match="cell C3 has never been calculated"):
        of(path)
    # Other writers leave the result out, which would read as a blank.
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "blank.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"2+2</f><v>0", b"2+2</f><v>"))
    with pytest.raises(bvm.LogError, match="cell C4 has never been calculated"):
        of(tmp_path / "blank.xlsx", missing="zero")
    workbook(path, ("C3", "=1-1", None, 0), ("C4", "=2+2", None, 4), ("D3", "=1+1"))
    assert of(path, sigma=1).reward.tolist() == [0, 4]


def test_an_error_is_not_an_arm(tmp_path):
    (tmp_path / "log.csv").write_text("arm,y\na,1\n#REF!,0\n")
    workbook(tmp_path / "log.xlsx", ("B4", "=NA()", None, "#N/A"))
    for path in tmp_path.iterdir():
        with pytest.raises(bvm.LogError, match="data row 2, which is a spreadsheet's error"):
            of(path)


def test_merged_cells(tmp_path):
    frame = pd.DataFrame({"arm": list("aabb"), "day": [1, 2] * 2, "y": [1.0, 2, 3, 4]})
    for keys in (["arm", "day"], ["day", "arm"]):
        frame.groupby(keys).sum().to_excel(tmp_path / "log.xlsx", startrow=2, startcol=1)
        log = of(tmp_path / "log.xlsx", time="day")
        assert (log.block.tolist(), log.reward.tolist()) == ([0, 1, 0, 1], [1, 3, 2, 4])


@pytest.mark.parametrize("cell", ["CM1048576", "XFD1048576"])
def test_a_far_cell_is_named(tmp_path, cell):
    with pytest.raises(bvm.LogError, match=f"cell {cell}, far from the rest"):
        of(workbook(tmp_path / "log.xlsx", (cell, "x")))
