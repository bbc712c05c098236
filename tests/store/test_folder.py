import base64
import random
import sqlite3
import subprocess
from contextlib import closing

import pytest

import agentlab as al
from agentlab.store import handle
from tests.support.spans import bytes_on_disk, make_span, make_traces

IMAGE = "data:image/png;base64," + base64.b64encode(random.Random(0).randbytes(3_750_000)).decode()


def test_a_newer_format_is_refused(lab):
    with closing(sqlite3.connect(lab.path / "catalog.sqlite")) as catalog:
        catalog.execute("pragma user_version = 2")
    with pytest.raises(al.StoreError, match=r"format version 2.*Upgrade"):
        al.Lab(lab.path)


@pytest.mark.usefixtures("place")
@pytest.mark.parametrize("cause", ["read_only=True", "no write permission"])
def test_a_read_only_lab_reads_everything_and_writes_nothing(lab, cause):
    lab.store.add_spans(make_traces(3))
    label = lab.add_feedback("t0", "ok", True)
    before = bytes_on_disk(lab)
    if cause == "no write permission":
        lab.path.chmod(0o555)
    reader = al.Lab(lab.path, read_only=cause == "read_only=True")
    assert reader.traces("feedback.ok", search="answer").height == 1
    assert (reader.spans().height, reader.get_trace("t1").request) == (6, "question 1")
    for write in (
        reader.record,
        lambda: reader.add_feedback("t0", "ok", False),
        lambda: reader.delete_assessment(label.assessment_id),
        lambda: reader.store.add_spans(make_traces(1), bulk=True),
        lambda: reader.set_price("m", input=1, output=1),
        lambda: reader.purge("true"),
    ):
        with pytest.raises(al.ReadOnlyError, match=cause):
            write()
    assert bytes_on_disk(lab) == before
    lab.path.chmod(0o755)


def test_what_is_not_a_lab_is_named(tmp_path):
    with pytest.raises(al.NotFoundError, match="no lab at"):
        al.Lab(tmp_path / "absent", read_only=True)
    (tmp_path / "catalog.sqlite").write_text("not a database, but long enough to be looked at")
    with pytest.raises(al.StoreError, match="not a database"):
        al.Lab(tmp_path)
    with pytest.raises(al.InputError, match="is a file"):
        al.Lab(tmp_path / "catalog.sqlite")


def test_a_lab_hides_itself_from_git_and_nothing_else(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "agent.py").touch()
    for name in ("lab", "project"):
        al.Lab(tmp_path / name).store.add_spans(make_traces(1))
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    status = subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=tmp_path, text=True)
    assert status.split() == ["??", "project/agent.py"]


def test_many_small_writes_end_up_in_few_segments(lab, monkeypatch):
    monkeypatch.setattr(handle, "ROLL_BYTES", 1)
    reader = al.Lab(lab.path)
    (lab.path / "segments" / f"{'0' * 24}.spans.parquet.1234.tmp").touch()
    for number in range(30):
        lab.store.add_spans([*make_traces(1, first=number), make_span("t0", f"late{number}", "root")])
        assert reader.traces().height == number + 1
    assert len(list((lab.path / "segments").iterdir())) == 2 * 2
    assert (len(reader.get_trace("t0").spans), reader.spans().height) == (32, 90)


def test_a_reader_starts_again_when_its_segment_is_replaced(lab):
    lab.store.add_spans(make_traces(1500), bulk=True)
    other = al.Lab(lab.path)

    def read(snapshot):
        other.purge("trace_id = 't0'")
        return sum(snapshot.scan(lambda spans: spans.collect().height))

    assert lab.store.reader.read(read) == 2998


@pytest.mark.parametrize("part", ["spans", "traces"])
@pytest.mark.parametrize("damage", ["cut", "deleted"])
def test_a_damaged_segment_is_named_and_the_rest_is_read(lab, part, damage):
    lab.store.add_spans(make_traces(1000), bulk=True)
    [file] = (lab.path / "segments").glob(f"*.{part}.parquet")
    lab.store.add_spans(make_traces(1001, first=1000), bulk=True)
    file.write_bytes(file.read_bytes()[:500]) if damage == "cut" else file.unlink()
    reader = al.Lab(lab.path)
    with pytest.warns(al.AgentlabWarning, match=f"{file.name}.*1,000 traces are left out"):
        assert getattr(reader, part)()["trace_id"].n_unique() == 1001
    if part == "spans":
        assert reader.get_trace("t1500").response == "answer 1500"
        with pytest.raises(al.StoreError, match=file.name):
            reader.get_trace("t1")


@pytest.mark.parametrize("others", [0, 1000])
def test_a_span_that_could_not_be_read_back_is_refused(lab, others):
    with pytest.raises(al.InputError, match="Span 'root' of trace 'bad'"):
        lab.store.add_spans([make_span("bad", input_tokens="many"), *make_traces(others)], bulk=True)
    lab.store.add_spans([make_span("t", name="half \ud83d"), *make_traces(others)], bulk=True)
    assert lab.traces("trace_id = 't'")["name"].to_list() == ["half \ufffd"]


@pytest.mark.usefixtures("place")
def test_an_inline_image_is_stored_once_and_kept_out_of_text(lab):
    turns = [make_span(f"t{i}", inputs={"question": f"What is {IMAGE} here?"}) for i in range(10)]
    lab.store.add_spans(turns[:5])
    lab.store.add_spans(turns[5:], bulk=True)
    assert len(bytes_on_disk(lab)) < 1.1 * len(IMAGE)
    assert lab.traces()["request"].str.len_chars().max() < 200
    assert lab.traces(search=IMAGE[1000:1040]).is_empty()
    assert lab.store.files.restore(lab.get_trace("t9").root.inputs_json) == turns[9].inputs_json


def test_a_reader_that_stays_open_lists_what_a_new_one_does(lab, monkeypatch):
    monkeypatch.setattr(handle, "_SEGMENT_SPANS", 3)
    draw, reader = random.Random(0), al.Lab(lab.path)
    for turn in range(40):
        ids = [f"t{number}" for number in draw.sample(range(60), draw.randrange(1, 6))]
        if turn % 7 == 6:
            lab.store.purge(ids)
        else:
            lab.store.add_spans([make_span(i, f"s{turn}", at=draw.randrange(9)) for i in ids], bulk=True)
        if draw.random() < 0.6:
            assert reader.traces().equals(al.Lab(lab.path).traces())
