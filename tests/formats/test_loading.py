import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pyarrow as pa
import pytest

import agentlab as al
from agentlab.formats import collecting, jsonstream
from tests.benchmarks import workload
from tests.support.spans import bytes_on_disk
from tests.support.wire import contents, mlflow_assessment, mlflow_trace, only_trace, write_lines

TRACES = [mlflow_trace(f"{number:032x}", f"问题 {number}") for number in (1, 2, 3)]
LINES = [json.dumps(trace, ensure_ascii=False) for trace in TRACES]
DATA = "\n".join(LINES).encode()


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        archive.writestr("export/t.jsonl", data)
        archive.writestr("__MACOSX/._t.jsonl", b"\0")
    return buffer.getvalue()


def tarred(data):
    buffer, member = io.BytesIO(), tarfile.TarInfo("./t.jsonl")
    member.size = len(data)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


LAYOUTS = {
    "lines": DATA,
    "windows": ("\ufeff" + "\r\n\r\n".join(LINES)).encode(),
    "utf-16": "\n".join(LINES).encode("utf-16"),
    "list": json.dumps(TRACES).encode(),
    "indented list": json.dumps(TRACES, indent=2).encode(),
    "documents end to end": "".join(json.dumps(trace, indent=1) for trace in TRACES).encode(),
    "envelope": json.dumps({"traces": TRACES, "next_page_token": None}).encode(),
    **{pack.__module__: pack(DATA) for pack in (gzip.compress, bz2.compress, lzma.compress)},
    **{pack.__name__: pack(DATA) for pack in (zipped, tarred, zstd)},
}


@pytest.mark.parametrize("window", [2**23, 100])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_format_is_found_from_the_content(lab, tmp_path, monkeypatch, layout, window):
    monkeypatch.setattr(jsonstream, "WINDOW", window)
    (tmp_path / "download").write_bytes(LAYOUTS[layout])
    lab.load(tmp_path / "download")
    assert sorted(lab.traces()["request"]) == ["问题 1", "问题 2", "问题 3"]


@pytest.mark.parametrize(
    "bad", [LINES[0][:90], LINES[0][:9], "{oops}", "plain text", "[" * 5000, "7", '{"a": 1}']
)
@pytest.mark.parametrize("at", [0, 1, 3])
def test_a_bad_line_is_reported_and_the_rest_are_kept(lab, tmp_path, bad, at):
    path = tmp_path / "t.jsonl"
    path.write_text("\n".join([*LINES[:at], bad, *LINES[at:]]), "utf-8")
    with pytest.warns(al.AgentlabWarning, match="Left out 1 record"):
        loaded = lab.load(path)
    [problem] = loaded.problems
    assert (loaded.traces, problem.file) == (3, str(path))
    assert f"line {at + 1}" in problem.position
    assert str(problem) in repr(loaded)


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(TRACES, indent=1).encode()[:-50],
        gzip.compress(DATA, 0)[:-60],
        workload.otlp_proto([workload.trace(1)]) + workload.otlp_proto([workload.trace(2)]) + b"\n\x7f\x12",
    ],
    ids=["list", "gzip", "protobuf"],
)
def test_what_comes_before_a_cut_is_kept(lab, tmp_path, data):
    (tmp_path / "cut").write_bytes(data)
    with pytest.warns(al.AgentlabWarning, match="cut off|to its end"):
        assert lab.load(tmp_path / "cut").traces == 2


def test_a_folder_a_pattern_and_a_list(lab, tmp_path):
    (tmp_path / "day [1]").mkdir()
    for name, trace in zip(["a.json", "day [1]/b.JSONL", "day [1]/c.json"], TRACES, strict=True):
        write_lines(tmp_path / name, trace)
    (tmp_path / "README.md").write_text("Exports")
    assert lab.load(str(tmp_path / "*.json")).traces == 1
    assert lab.load([tmp_path / "a.json", tmp_path / "day [1]" / "c.json"]).traces == 1
    assert lab.load(tmp_path).traces == 1


def test_nothing_to_load_is_an_error_that_names_the_cause(lab, tmp_path):
    (tmp_path / "empty.json").touch()
    (tmp_path / "gbk.jsonl").write_bytes(LINES[0].encode("gbk"))
    causes = {
        "empty.json": "is empty",
        "gbk.jsonl": "save the file as UTF-8",
        "absent": "No file",
        "lab": "lab.merge",
    }
    for name, cause in causes.items():
        with pytest.raises(al.InputError, match=cause):
            lab.load(tmp_path / name)
    with pytest.raises(al.InputError, match="None is not a record"):
        lab.load(None)
    with pytest.raises(al.ReadOnlyError):
        al.Lab(lab.path, read_only=True).load(TRACES)


def bomb(pack=gzip.compress):
    """Some good records, then a gigabyte of blank lines."""
    return pack(DATA) + pack(b"\n" * 2**23) * 128


@pytest.mark.parametrize(
    "pack", [bomb, lambda: bomb(zstd), lambda: gzip.compress(bomb()), lambda: zipped(DATA + b"\n" * 2**27)]
)
def test_a_bomb_is_refused_with_nothing_loaded(lab, tmp_path, pack):
    (tmp_path / "bomb").write_bytes(pack())
    with pytest.raises(al.InputError, match="500 times its size"):
        lab.load(tmp_path / "bomb")
    assert lab.traces().is_empty()


def test_a_record_past_the_limit_is_refused(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(jsonstream, "WINDOW", 2**10)
    monkeypatch.setattr(jsonstream, "MAX_RECORD", 2**20)
    with pytest.raises(al.InputError, match="over 1 MB"):
        lab.load(write_lines(tmp_path / "t.json", mlflow_trace(inputs="x" * 2**22)))


def test_a_file_of_something_else_is_given_up(lab, tmp_path):
    (tmp_path / "t.jsonl").write_text("{}\n" * 100_000)
    with pytest.raises(al.InputError, match="and 996 more"):
        lab.load(tmp_path / "t.jsonl")


def test_markup_in_a_problem_stays_text(lab):
    with pytest.warns(al.AgentlabWarning):
        loaded = lab.load([TRACES[0], {"<img src=x>": 1}])
    assert "&lt;img" in loaded._repr_html_()


def test_a_second_process_reads_the_same(lab, tmp_path, monkeypatch):
    big = mlflow_assessment("big", expectation={"value": 2**70})
    path = write_lines(tmp_path / "t.jsonl", *TRACES, {"bad": 1}, mlflow_trace(assessments=[big]))
    with al.Lab(tmp_path / "other") as other, pytest.warns(al.AgentlabWarning, match="line 4"):  # noqa: PT031
        here = other.load(path)
        monkeypatch.setattr(collecting, "APART_BYTES", 0)
        monkeypatch.setattr(collecting, "Collector", None)
        monkeypatch.setattr("os.cpu_count", lambda: 2)
        assert (lab.load(path), contents(lab)) == (here, contents(other))


@pytest.mark.parametrize("writer", workload.WRITERS)
def test_traces_cut_by_batches_add_up(lab, tmp_path, monkeypatch, writer):
    monkeypatch.setattr(collecting, "BATCH_SPANS", 100)
    monkeypatch.setattr(jsonstream, "WINDOW", 50_000)
    traces = [workload.trace(number) for number in range(70)]
    loaded, truth = lab.load(workload.WRITERS[writer](tmp_path / "w", traces)), workload.truth(traces)
    assert (loaded.traces, loaded.spans) == (70, 560)
    totals = lab.traces().select("error_spans", "input_tokens", "output_tokens").sum().row(0, named=True)
    assert totals == {name: truth[name] for name in totals}


@pytest.mark.parametrize("privacy", [al.Privacy(), al.Privacy(hashes_only=True)])
def test_privacy_applies_before_anything_is_stored(lab, privacy):
    note = mlflow_assessment("helpful", feedback={"value": True}, rationale="Rang 13812345678")
    lab.load([mlflow_trace(inputs="I am ana@example.com", assessments=[note])], privacy=privacy)
    assert b"ana@example.com" not in bytes_on_disk(lab)
    assert b"13812345678" not in bytes_on_disk(lab)
    assert only_trace(lab).assessments[0].value is True
