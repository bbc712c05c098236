import pandas as pd
import polars as pl
import pytest

import agentlab as al
from agentlab import tables
from tests.support.wire import only_trace

TEXT = '问题,回答,预期答案,渠道\n编号?,007,007,网页\n"两\n行",=1+1,,电话\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16"])
def test_a_csv_of_questions_and_answers(lab, tmp_path, encoding):
    (tmp_path / "qa.csv").write_bytes(TEXT.encode(encoding))
    assert (lab.load(tmp_path / "qa.csv").traces, lab.load(tmp_path / "qa.csv").traces) == (2, 0)
    rows = lab.sql(
        "select request, response, expectations.expected, tags.渠道, duration_ms from traces"
    ).rows()
    assert set(rows) == {("编号?", "007", "007", "网页", None), ("两\n行", "=1+1", None, "电话", None)}


@pytest.mark.parametrize("make", [list, pl.DataFrame, pd.DataFrame, lambda rows: pl.DataFrame(rows).lazy()])
def test_frames_and_lists(lab, make):
    lab.load(make([{"Question": "Hi?", "Answer": "Hello.", "version": "v1", "input_tokens": 4}]))
    trace = only_trace(lab)
    assert (trace.request, trace.response, trace.version, trace.tokens) == ("Hi?", "Hello.", "v1", 4)


def test_a_workbook(lab, tmp_path):
    tables.write(pl.DataFrame({"question": ["Hi?"], "answer": ["Hello."]}), tmp_path / "qa.xlsx")
    lab.load(tmp_path)
    assert only_trace(lab).response == "Hello."


@pytest.mark.parametrize(
    "spelled",
    [
        "2026-01-31 14:30",
        "2026/1/31 14:30",
        "31.01.2026 14:30",
        "1/31/2026 2:30 PM",
        "2026年1月31日 14:30",
        "1769869800",
        "46053.604166667",
    ],
)
def test_times_as_people_spell_them(lab, spelled):
    lab.load([{"question": "Hi?", "answer": "Hello.", "timestamp": spelled}])
    assert only_trace(lab).request_time.isoformat() == "2026-01-31T14:30:00+00:00"


@pytest.mark.parametrize(
    ("cells", "message"),
    [({"timestamp": "01/02/2026"}, "more than one way"), ({"cost": "1,5"}, "`cost` is '1,5'")],
)
def test_an_ambiguous_cell_is_refused(lab, cells, message):
    with pytest.raises(al.InputError, match=f"row 1: .*{message}"):
        lab.load([{"question": "Hi?", "answer": "Hello.", **cells}])


def test_a_footer_is_no_trace_and_headers_may_be_in_capitals(lab, tmp_path):
    (tmp_path / "qa.csv").write_text(
        "QUESTION,ANSWER,COST,FEEDBACK.OK\nHi?,Hello.,0.5,yes\nAnd?,,n/a,\nTotal,,0.5,\n"
    )
    with pytest.warns(al.AgentlabWarning, match="row 4: 'Total' with no answer is a footer"):
        assert lab.load(tmp_path / "qa.csv").traces == 2
    assert lab.traces("feedback.OK")["cost"].to_list() == [0.5]


def test_other_columns_are_named_in_the_error(lab, tmp_path):
    (tmp_path / "disks.csv").write_text("disk,size\nd1,40\n")
    with pytest.raises(al.InputError, match=r"disks.csv: its columns are \['disk', 'size'\]"):
        lab.load(tmp_path / "disks.csv")
