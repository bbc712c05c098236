import csv
import datetime as dt
import io
import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pytest

import agentlab as al
from agentlab import tables

ROWS = [["云盘怎么扩容？", "007"], ["Two lines?", "one\ntwo"], ['Who said "hi", then?', "It’s me; really"]]
HEADER = ["问题", "预期答案"]
WANTED = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def read(source, **options):
    return tables.read(source, headers=tables.QUESTION_HEADERS, **options)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


LAYOUTS = {
    "plain": [HEADER, *ROWS],
    "title": [["Questions"], ["Written in March, 2027"], [], HEADER, *ROWS],
    "empty rows": [[], HEADER, ["", ""], *ROWS, [], ["", ""]],
    "empty columns": [["", row[0], "", row[1], ""] for row in [HEADER, *ROWS]],
    "padding": [[f" {cell} " for cell in row] for row in [HEADER, *ROWS]],
    "header again": [HEADER, ROWS[0], HEADER, *ROWS[1:]],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_every_usual_encoding_and_separator_gives_the_same_rows(encoding, delimiter):
    assert read(as_csv([HEADER, *ROWS], delimiter=delimiter).encode(encoding)).rows == WANTED


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("save", [as_xlsx, lambda rows: as_csv(rows).encode()], ids=["xlsx", "csv"])
def test_every_usual_layout_gives_the_same_rows(layout, save):
    table = read(save(LAYOUTS[layout]))
    assert (table.columns, table.rows) == (HEADER, WANTED)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("{{[[$$%%^^&&**]]}}→é", "utf-8"),
        ("What’s the price – €5?", "cp1252"),
        ("扩容", "gb18030"),
    ],
)
def test_one_unusual_cell_among_plain_ones_is_read_right(text, encoding):
    rows = [["question"], *[["plain"]] * 300, [text], *[["plain"]] * 1100]
    assert read(as_csv(rows).encode(encoding)).rows[300] == {"question": text}


def test_excels_separator_line_is_obeyed():
    assert read(b"sep=;\r\nq;a\r\n1,5;2,5\r\n").rows == [{"q": "1,5", "a": "2,5"}]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'question,answer\nok,1\n"never closed,2\nlost,3\n', "line 3: a quoted cell"),
        (b"question,answer\nok,1\nHello, you,2\n", "line 3: 3 cells under a header of 2"),
        (b'{"question": "a"}\n{"question": \n', "not valid JSON from line 2"),
        (b"PK\x03\x04 cut short", "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0 old", "old or password-protected"),
        (as_xlsx([["question", "answer"], ["Sum?", "=1+1"]]), "cell B2: its formula was never calculated"),
    ],
    ids=["quote", "separator", "json", "zip", "xls", "formula"],
)
def test_a_broken_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(al.InputError, match=cause):
        read(data)


def test_numbers_and_dates_read_as_they_were_typed():
    def formats(book):
        book.active["A2"].number_format, book.active["A3"].number_format = "000", "0.00%"

    typed = [[7], [0.1586], [50], [1.5], [True], [dt.date(2027, 3, 5)], [13800138000]]
    rest = ["50", "1.5", "TRUE", "2027-03-05", "13800138000"]
    assert [row["q"] for row in read(as_xlsx([["q"], *typed], formats)).rows] == ["007", "15.86%", *rest]
    assert [row["q"] for row in read(as_xlsx([["q"], *typed])).rows] == ["7", "0.1586", *rest]


def test_a_stray_cell_in_the_far_corner_does_not_exhaust_memory():
    def stray(book):
        book.active["XFD200000"] = " "

    assert read(as_xlsx([HEADER, *ROWS], stray)).rows == WANTED


def test_the_sheet_with_the_table_is_found_and_two_need_a_choice():
    def notes_first(book):
        book.create_sheet("Read me", 0).append(["Fill in the next sheet"])

    def second_table(book):
        for row in [["question"], ["other"]]:
            (book["More"] if "More" in book else book.create_sheet("More")).append(row)

    assert read(as_xlsx([HEADER, *ROWS], notes_first)).rows == WANTED
    both = as_xlsx([HEADER, *ROWS], second_table)
    with pytest.raises(al.InputError, match=r"\['Sheet', 'More'\].*sheet="):
        read(both)
    assert read(both, sheet="More").rows == [{"question": "other"}]
    with pytest.raises(al.InputError, match="no sheet 'Less'"):
        read(both, sheet="Less")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(al.InputError, match="limit is 200 MB"):
        read(tmp_path / "big.csv")


def test_a_workbook_that_unpacks_too_far_is_refused():
    data = io.BytesIO(as_xlsx([HEADER, *ROWS]))
    with (
        zipfile.ZipFile(data, "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/pad.xml", "w") as member,
    ):
        for _ in range(70):
            member.write(bytes(1 << 20))
    with pytest.raises(al.InputError, match="unpacks to 70 MB"):
        read(data.getvalue())


def test_frames_of_both_libraries_give_the_same_rows():
    rows = [{"question": "a", "n": 1.5}, {"question": None, "n": None}]
    assert read(pl.DataFrame(rows)).rows == read(pd.DataFrame(rows)).rows == rows


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_written_text_stays_text_and_reads_back(tmp_path, name):
    texts = ["=1+1", "+cmd", "-2+3", "@x", "'=kept", "-5", "007", "a\x00b", "<r>x</r>", "_x0041_", "云盘"]
    path = tables.write(pl.DataFrame({"q": texts, "id": [2**53 + 1] * len(texts)}), tmp_path / name)
    assert read(path).rows == [{"q": text, "id": str(2**53 + 1)} for text in texts]
    if name.endswith("csv"):
        cells = [line.split(",")[0] for line in path.read_text("utf-8-sig").splitlines()[1:7]]
        assert cells == ["'=1+1", "'+cmd", "'-2+3", "'@x", "''=kept", "-5"]
    else:
        assert {cell.data_type for cell in openpyxl.load_workbook(path).active["A"]} == {"s"}


def test_text_too_long_for_a_cell_is_refused_or_marked(tmp_path):
    frame = pl.DataFrame({"q": ["x" * 40_000]})
    with pytest.raises(al.InputError, match="40,000 characters"):
        tables.write(frame, tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
    assert read(tables.write(frame, tmp_path / "out.xlsx", cut=True)).rows[0]["q"].endswith("cell]")


@pytest.mark.parametrize("text", ["q,a\nx,y\n", '{"q": "x", "a": "y"}\n'], ids=["csv", "jsonl"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_markdown_fence_is_no_row(text, ending):
    table = read(f"```text\n{text}```\n\n".replace("\n", ending).encode())
    assert (table.rows, table.lines) == ([{"q": "x", "a": "y"}], [text.count("\n") + 1])


def test_a_fence_in_a_cell_is_kept_and_words_after_the_table_are_refused():
    code = "Run:\n```\nls\n```"
    assert read(as_csv([["q"], [code]]).encode()).rows == [{"q": code}]
    with pytest.raises(al.InputError, match="line 5: text follows the closing"):
        read(b"Here it is:\n```csv\nq,a\nx,y\n```\nAnything else?\n")


def test_utf_16_whose_bytes_look_like_ascii():
    texts = ["乡" * length + "亚，Ø" for length in range(16, 40)]
    for text in texts:
        assert read(as_csv([["问题"], [text]]).encode("utf-16")).rows == [{"问题": text}]


def test_a_wide_table_and_an_unused_percent_style_keep_the_quick_reader(monkeypatch):
    def listed(book):
        book.add_named_style(openpyxl.styles.NamedStyle("Share", number_format="0%"))

    monkeypatch.delattr("agentlab.tables.workbook._carefully")
    assert read(as_xlsx([HEADER, *ROWS], listed)).rows == WANTED
    assert len(read(as_xlsx([["q", *range(800)], ["x", *range(800)]])).rows[0]) == 801
