import gzip
import json
import zipfile

import polars as pl
import pytest
from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import agentlab as al
from agentlab import tables
from agentlab.records.assessment import Assessment
from tests.support.spans import make_span, make_traces
from tests.support.wire import contents, only_trace

WHOLE = [
    ("t.jsonl", None),
    ("t.json", None),
    ("t.jsonl.gz", "otlp"),
    ("t.json", "otlp"),
    ("t.pb", None),
    ("t.parquet", None),
]
SHEETS = [("t.csv", None), ("t.xlsx", None)]


@pytest.fixture
def other(tmp_path):
    with al.Lab(tmp_path / "other") as other:
        yield other


@pytest.mark.parametrize(("name", "kind"), WHOLE)
def test_spans_media_and_labels_come_back_exactly(lab, other, tmp_path, name, kind):
    image = "data:image/png;base64," + "QUJD" * 1000
    lab.store.add_spans([*make_traces(2), make_span("open", state="IN_PROGRESS", inputs={"image": image})])
    for number, value in enumerate([7, 7.5, "7", False, 0, "yes", 2**70]):
        lab.add_feedback("t0", f"f{number}", value, rationale="理由")
        lab.add_expectation("t1", f"e{number}", value, span_id="llm")
    exported = lab.export(tmp_path / name, format=kind)
    other.load(exported)
    assert contents(other) == contents(lab)
    assert other.store.files.media(other.get_trace("open").root.inputs["image"]) == image
    again = lab.load(exported)
    assert (again.spans, again.assessments, again.skipped) == (0, 0, 5)


@pytest.mark.parametrize(("name", "kind"), [WHOLE[0], *WHOLE[-2:], SHEETS[0]])
def test_an_export_has_every_trace(lab, other, tmp_path, name, kind):
    lab.store.add_spans(make_traces(2100), bulk=True)
    assert other.load(lab.export(tmp_path / name, format=kind)).traces == 2100
    assert other.traces().select("trace_id", "tokens").equals(lab.traces().select("trace_id", "tokens"))


@pytest.mark.parametrize(("name", "kind"), WHOLE + SHEETS)
def test_a_filter_that_matches_one_or_none(lab, other, tmp_path, name, kind):
    lab.store.add_spans(make_traces(3))
    assert other.load(lab.export(tmp_path / name, format=kind, where="tokens > 99")).traces == 0
    other.load(lab.export(tmp_path / name, format=kind, search="question 1"))
    assert only_trace(other).trace_id == "t1"


def test_otlp_follows_the_schema_and_has_standard_attributes(lab, tmp_path):
    lab.store.add_spans(make_traces(1))
    binary = ExportTraceServiceRequest.FromString(lab.export(tmp_path / "t.pb").path.read_bytes())
    text = Parse(lab.export(tmp_path / "t.json", format="otlp").path.read_text(), ExportTraceServiceRequest())
    for request in (binary, text):
        root, call = request.resource_spans[0].scope_spans[0].spans
        assert call.parent_span_id == root.span_id
        assert {pair.key: pair.value.int_value for pair in call.attributes}["gen_ai.usage.input_tokens"] == 7
    assert len(binary.resource_spans[0].scope_spans[0].spans[0].trace_id) == 16


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_sheet_stands_in_for_a_trace_and_never_doubles_it(lab, other, tmp_path, name):
    lab.store.add_spans([*make_traces(1), make_span("t9", inputs="=cmd()", outputs="007")])
    first = lab.add_feedback("t0", "helpful", True)
    lab.store.assessments.add([Assessment(trace_id="t0", name="grade", value=0.1 + 0.2, source="judge")])
    sheet = lab.export(tmp_path / name)
    other.load(sheet)
    columns = pl.exclude("span_count", "scores")
    assert other.traces().select(columns).equals(lab.traces().select(columns))
    other.load(lab.export(tmp_path / "t.jsonl"))
    assert other.get_trace("t0").spans == lab.get_trace("t0").spans
    lab.edit_assessment(getattr(first, "assessment_id", first), value=False)
    again = lab.load(sheet)
    assert (again.spans, again.assessments) == (0, 0)


def test_labels_typed_into_an_exported_sheet_come_back(lab, tmp_path):
    lab.store.add_spans(make_traces(2))
    rows = pl.DataFrame(tables.read(lab.export(tmp_path / "t.xlsx").path).rows)
    tables.write(rows.with_columns(pl.Series("feedback.helpful", ["No", None])), tmp_path / "t.xlsx")
    assert lab.load(tmp_path / "t.xlsx").assessments == 1
    assert lab.traces("feedback.helpful = false")["trace_id"].to_list() == ["t1"]


def plain_bytes(path):
    if path.suffix == ".parquet":
        return pl.read_parquet(path).write_ndjson().encode()
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as book:
            return b"".join(map(book.read, book.namelist()))
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@pytest.mark.parametrize("hashes_only", [False, True])
@pytest.mark.parametrize(("name", "kind"), WHOLE + SHEETS)
def test_privacy_leaves_nothing_in_the_file(lab, tmp_path, name, kind, hashes_only):
    mail = "ana@example.com"
    tags = json.dumps({"owner": mail, "phone": 13812345678})
    lab.store.add_spans(
        [make_span("t", inputs=f"confidential {mail}", user_id=mail, error=mail, tags_json=tags)]
    )
    lab.add_feedback("t", "note", f"confidential {mail}", rationale=f"confidential {mail}", author=mail)
    data = plain_bytes(
        lab.export(tmp_path / name, format=kind, privacy=al.Privacy(hashes_only=hashes_only)).path
    )
    assert mail.encode() not in data
    assert b"13812345678" not in data
    assert (b"confidential" in data) != hashes_only
    assert mail in only_trace(lab).request


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("t.txt", None, "give `format=`"),
        ("t.jsonl", "yaml", "one of"),
        ("t.csv", "mlflow", "end it in .jsonl"),
    ],
)
def test_a_wrong_name_or_format_is_refused(lab, tmp_path, name, kind, message):
    with pytest.raises(al.InputError, match=message):
        lab.export(tmp_path / name, format=kind)


def test_a_failed_export_leaves_the_old_file(lab, tmp_path, monkeypatch):
    lab.store.add_spans(make_traces(1))
    (tmp_path / "t.jsonl").write_text("old")
    monkeypatch.setattr("agentlab.formats.mlflow_writing.trace_json", lambda *trace: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        lab.export(tmp_path / "t.jsonl")
    assert [path.read_text() for path in tmp_path.iterdir() if path.is_file()] == ["old"]


def test_merge_brings_traces_labels_their_history_and_records_once(lab, other):
    other.store.add_spans(make_traces(3))
    lab.store.add_spans(make_traces(1))
    lab.add_feedback("t0", "mine", 1)
    theirs = other.add_feedback("t0", "helpful", True).assessment_id
    other.edit_assessment(theirs, value=False)
    other.delete_assessment(other.add_feedback("t1", "mistake", True).assessment_id)
    for store, note in ((lab.store, "ours"), (other.store, "theirs")):
        store.table("notes", str).put("clash", note)
    other.store.table("notes", str).put("new", "theirs")
    with pytest.warns(al.AgentlabWarning, match="notes 'clash'"):
        first, second = lab.merge(other), lab.merge(other.path)
    assert (first.traces, first.skipped, first.records) == (2, 2, 1)
    assert (second.spans, second.assessments, second.records) == (0, 0, 0)
    assert sorted(lab.assessments()["name"]) == ["helpful", "mine"]
    assert [version.value for version in lab.assessment_history(theirs)] == [True, False]
    assert lab.store.table("notes", str).list() == ["ours", "theirs"]


def test_merge_needs_another_lab(lab, tmp_path):
    with pytest.raises(al.InputError, match="is this lab"):
        lab.merge(lab)
    with pytest.raises(al.InputError, match="no lab"):
        lab.merge(tmp_path / "absent")
    assert not (tmp_path / "absent").exists()
