import datetime
import gzip
import json
import zipfile

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import bvm_pymc as bvm

TEXT = "arm,y\r\nCafé – €,1.5\r\nb,0.25\r\nCafé – €,12\r\nb,-3\r\n"
ROWS = [["Café – €", 1.5], ["b", 0.25], ["Café – €", 12], ["b", -3]]
JSON = "".join(json.dumps({"Arm": arm, "y": y, "other": [y]}) + "\n" for arm, y in ROWS)


def rows_of(log):
    return [[log.arms[block], y] for block, y in zip(log.block, log.reward, strict=True)]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
            if name == "broken":
                sheet.write_formula(1, 2, "=1/0", None, "#DIV/0!")
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", TEXT.encode("cp1252")),
        ("log.csv", TEXT.encode("utf-16")),
        ("log.csv", TEXT.encode("utf-16-le")),
        ("log.csv", ("\ufeff" + TEXT).encode("utf-16-be")),
        ("log.txt", TEXT.replace(",", "\t").encode("utf-16")),
        ("log.tsv", TEXT.replace(",", "\t")),
        ("LOG.CSV.GZ", gzip.compress(TEXT.encode("utf-16"))),
        ("log.jsonl", JSON),
        ("log.jsonl", "\ufeff" + JSON.replace("\n", "\r\n\r\n").replace("0.25", '"0.25"')),
        ("log.ndjson.gz", gzip.compress(JSON.encode())),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_text_formats(read, name, content):
    assert rows_of(read(content, name)) == ROWS


def test_a_named_encoding(read):
    assert read("arm,y\nПари,1\n".encode("cp1251"), encoding="cp1251").arms == ("Пари",)


def test_an_accent_far_down_a_file(read):
    text = "arm,y\n" + "plain label,1\n" * 400_000 + "é,0\n"
    assert read(text).arms == ("plain label", "é")
    with pytest.raises(bvm.LogError, match="encoding="):
        read(text.encode("cp1252"))
    assert read(text.encode("cp1252"), encoding="cp1252").arms == ("plain label", "é")


def test_spellings_that_change_far_down_a_file(read):
    text = "arm,y,t\n" + "a,1,2024-01-02\n" * 200 + "a,0.5,1 Jan 2024\n"
    assert read(text, time="t").reward.tolist() == [0.5] + [1] * 200


def test_json_labels_stay_as_typed(read):
    lines = [{"arm": arm, "y": True} for arm in ("2024-01-01", "007", 2**63 + 1)]
    log = read("\n".join(map(json.dumps, lines)), "log.jsonl")
    assert set(log.arms) == {"2024-01-01", "007", str(2**63 + 1)}


def test_json_labels_do_not_depend_on_their_neighbours(read):
    lines = [{"arm": arm, "y": 1} for arm in (1, 1.234, "x", 1)]
    assert read("\n".join(map(json.dumps, lines)), "log.jsonl").arms == ("1", "1.234", "x")


def test_excel(tmp_path):
    day = datetime.datetime(2024, 1, 2)
    rows = [["Results"], [], ["Arm ", "Y", "day"], [10, True, day.replace(hour=9)], []]
    rows += [[2, False, day], [2, "yes", day.replace(month=2, day=1)]]
    path = workbook(tmp_path / "log.xlsx", about=[["Exported in May"]], data=rows)
    log = bvm.read_log(path, reward="y", arm="arm", time="day")
    assert rows_of(log) == [[2, 0], [10, 1], [2, 1]]


def test_excel_sheets(tmp_path):
    sheets = {"may": [["arm", "y"], *ROWS], "broken": [["arm", "y"], *ROWS]}
    # A true 1.234 beside text with a decimal comma must not become 1234.
    sheets["mixed"] = [["arm", "y"], ["a", 1.234], ["a", "1,5"]]
    path = workbook(tmp_path / "log.xlsx", **sheets)
    assert rows_of(bvm.read_log(path, reward="y", arm="arm", sheet="may")) == ROWS
    for sheet, message in [
        (None, "'may', 'broken', 'mixed'.*sheet="),
        ("june", "no sheet 'june'"),
        ("broken", "#DIV/0!' in data row 1"),
        ("mixed", "not a number like the others"),
    ]:
        with pytest.raises(bvm.LogError, match=message):
            bvm.read_log(path, reward="y", arm="arm", sheet=sheet, missing="drop")


def test_several_files(tmp_path):
    folder = tmp_path / "it's [1]"
    folder.mkdir()
    (folder / "day10.csv").write_text("Y,arm\n3,a\n4,b\n")
    (folder / "day2.csv.gz").write_bytes(gzip.compress(b"Title\narm,y\na,1\nb,2"))
    (folder / "day3.csv").write_text("arm,y")
    log = bvm.read_log(folder / "day*", reward="y", arm="arm")
    assert rows_of(log) == [["a", 1], ["b", 2], ["a", 3], ["b", 4]]
    assert "3 files" in log.notes[0]
    paths = [folder / "day10.csv", folder / "day2.csv.gz"]
    assert bvm.read_log(paths, reward="y", arm="arm").reward.tolist() == [3, 4, 1, 2]

    (folder / "bad.csv").write_text("arm,y\n,\na,oops\n")
    (folder / "other.csv").write_text("arm;y\na;1,5\n")
    for source, message in [
        ([*paths, folder / "bad.csv"], r"'oops' in data row 2 of .*bad\.csv"),
        ([*paths, folder / "day1*"], "twice"),
        ([*paths, folder / "other.csv"], "differ in format"),
        (folder / "week*", "no file"),
        (folder, "is a folder"),
    ]:
        with pytest.raises(bvm.LogError, match=message):
            bvm.read_log(source, reward="y", arm="arm")


def test_several_files_settle_the_decimal_mark_together(tmp_path):
    (tmp_path / "a.csv").write_text("arm,y\na,1.200\n")
    (tmp_path / "b.csv").write_text('arm,y\na,"2,500"\n')
    with pytest.raises(bvm.LogError, match="decimal="):
        bvm.read_log(tmp_path / "*.csv", reward="y", arm="arm")
    (tmp_path / "b.csv").write_text('arm,y\na,"2,5"\n')
    assert bvm.read_log(tmp_path / "*.csv", reward="y", arm="arm").reward.tolist() == [1200, 2.5]


def test_files_whose_types_differ(tmp_path):
    pd.DataFrame({"arm": [1, 1], "y": [1, 2]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"arm": ["1", "x"], "y": [0.5, 3]}).to_parquet(tmp_path / "b.parquet")
    log = bvm.read_log(tmp_path / "*.parquet", reward="y", arm="arm")
    assert rows_of(log) == [["1", 1], ["1", 2], ["1", 0.5], ["x", 3]]


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("log.csv", 'arm,y,note\na,1,"5 inch\nb,0,x', {}, "quote in line 2"),
        ("log.csv", 'arm,y,note\na,1,\na,1,"5 inch\nb,0,x\nb,1,"7 inch\n', {}, "quote in line 3"),
        ("log.csv", gzip.compress(TEXT.encode(), mtime=0), {}, "extension"),
        ("log.csv.gz", gzip.compress(TEXT.encode(), mtime=0)[:-12], {}, "export it again"),
        ("log.csv", TEXT, {"encoding": "klingon"}, "no encoding"),
        ("log.csv", TEXT, {"encoding": "utf-16"}, "cannot be decoded"),
        ("log.csv", TEXT, {"sheet": "may"}, "not a workbook"),
        ("log.csv", TEXT, {"covariates": "Y"}, "named twice"),
        ("log.xlsx", TEXT, {}, "not a workbook"),
        ("log.parquet", TEXT, {}, "export it again"),
        ("log.jsonl", JSON + '{"Arm": "b", "y', {}, "Line 5 is not JSON"),
        ("log.jsonl", JSON + '{"Arm": "b"}', {}, "no value in data row 5"),
        ("log.jsonl", '{"arm": ["b"], "y": 1}', {}, "nested"),
        ("log.json", "[1, 2]", {}, "not an object"),
        ("log.jsonl", "", {}, "It is empty"),
    ],
    ids=lambda value: value if len(value) < 20 and isinstance(value, str) else "",
)
def test_bad_files(read, name, content, settings, message):
    with pytest.raises(bvm.LogError, match=message):
        read(content, name, **settings)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array(read, indent):
    text = json.dumps([{"arm": arm, "y": y} for arm, y in ROWS], indent=indent)
    assert rows_of(read("\n" + text, "log.json")) == ROWS
    with pytest.raises(bvm.LogError, match="is not JSON"):
        read(text[:-9], "log.json")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["log.csv.zip", "log.csv.xz"])
def test_further_compressions(read, tmp_path, name, encoding):
    pd.DataFrame(ROWS, columns=["arm", "y"]).to_csv(tmp_path / name, encoding=encoding)
    content = (tmp_path / name).read_bytes()
    assert rows_of(read(content, name)) == ROWS
    with pytest.raises(bvm.LogError, match="export it again"):
        read(content[:-30], name)


def test_a_zip_archive_holds_one_log(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("export/log.jsonl", JSON)
        archive.writestr("__MACOSX/export/._log.jsonl", "\0")
    assert rows_of(bvm.read_log(tmp_path / "export.zip", reward="y", arm="arm")) == ROWS
    with zipfile.ZipFile(tmp_path / "export.zip", "a") as archive:
        archive.writestr("more.jsonl", JSON)
    with pytest.raises(bvm.LogError, match=r"'more\.jsonl'\. Unpack"):
        bvm.read_log(tmp_path / "export.zip", reward="y", arm="arm")


@pytest.mark.parametrize("arms", [["a/b c", "é"], [2, 10], ["007", "7"]])
def test_a_partitioned_folder(tmp_path, arms):
    frame = pd.DataFrame({"day": [9, 9, 10, 10], "arm": arms * 2, "y": [1.0, 2, 3, 4]})
    frame.to_parquet(tmp_path, partition_cols=["day", "arm"])
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, tmp_path / "**" / "*.parquet"):
        log = bvm.read_log(source, reward="y", arm="arm", time="day")
        assert sorted(rows_of(log), key=lambda x: x[1]) == frame[["arm", "y"]].values.tolist()
        assert log.times.tolist() == [9, 10]
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(bvm.LogError, match="deleted rows"):
        bvm.read_log(tmp_path, reward="y", arm="arm")


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (("a", "b"), pl.Object),
        ((2, 10), pl.Object),
        ((2, 10), pl.Int128),
        (("2", str(2**100)), pl.Int128),
        ((0.1, 0.2), pl.Float32),
    ],
)
def test_polars_types(labels, kind):
    arm = pl.Series(labels, dtype=kind) if kind == pl.Object else pl.Series(labels).cast(kind)
    frame = pl.DataFrame({"arm": arm, "y": pl.Series([1, 0], dtype=pl.Int128)})
    assert rows_of(bvm.read_log(frame, reward="y", arm="arm")) == [[labels[0], 1], [labels[1], 0]]
