"""Input past each stated limit is refused by a process that has little memory and little time."""

import gzip
import io
import os
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is set from /proc")

MB = 2**20
CAPPED = """
import pathlib, re, resource, sys, time, urllib.error, urllib.request
import agentlab as al
from agentlab.evaluation import workdir

lab, path = al.Lab("lab"), pathlib.Path(sys.argv[1])
lab.load([{"question": "q", "answer": "a"}])
[trace_id] = lab.traces("request = 'q'")["trace_id"]

def post(headers):
    with lab.receive(port=0) as receiver:
        request = urllib.request.Request(receiver.url, path.read_bytes(), headers)
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            raise al.InputError(error.read().decode(errors="replace")) from None

def fill_workdir(question):
    with (workdir() / "large").open("wb") as file:
        file.truncate(2**32)

def crowd_workdir(question):
    for number in range(1001):
        (workdir() / str(number)).touch()

used = int(re.search(r"VmData:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + int(sys.argv[2]) * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
for call in sys.argv[3:]:
    try:
        print(repr(eval(call)))
    except al.InputError as error:
        print(repr(str(error)))
"""


@pytest.fixture
def capped(tmp_path):
    """Make calls with `megabytes` to spare, and return the message that refused each."""

    def run(*calls, path="", megabytes=600):
        # Each thread's stack and arena count against the cap, so their number must not follow the machine.
        threads = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "MALLOC_ARENA_MAX"), "2")
        command = [sys.executable, "-c", CAPPED, str(path), str(megabytes), *calls]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | threads, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    yield run
    for path in tmp_path.glob("input*"):
        path.unlink()  # pytest keeps the folders of its last runs, and some of these files are large


def gzip_bomb():
    return gzip.compress(b" " * 8 * MB) * 512


def zip_bomb():
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("traces.jsonl.gz", gzip_bomb())
    return packed.getvalue()


def workbook_bomb():
    openpyxl.Workbook().save(packed := io.BytesIO())
    with zipfile.ZipFile(packed, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", b" " * 70 * MB)
    return packed.getvalue()


def parquet_bomb():
    """A thousand rows that all point at the same four megabytes."""
    column = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 4 * MB])
    table = pa.table({"question": column, "answer": ["a"] * 1000})
    pq.write_table(table, packed := io.BytesIO(), compression="zstd", store_schema=False)
    return packed.getvalue()


PACKED = {
    "gzip": (gzip_bomb, "500 times its size"),
    "zstd": (lambda: pa.compress(b" " * 8 * MB, "zstd", asbytes=True) * 512, "500 times its size"),
    "zip": (zip_bomb, "500 times its size"),
    "layers": (lambda: gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"{}")))), "3 times over"),
    "xlsx": (workbook_bomb, "unpacks to"),
    "parquet": (parquet_bomb, "unpacks to"),
    "nesting": (lambda: b'{"messages": ' + b"[" * MB + b"]" * MB + b"}", "too deeply"),
    "bad records": (lambda: b'{"resourceSpans": 1}\n' * MB, "more"),
}


@pytest.mark.parametrize("kind", PACKED)
def test_a_small_file_cannot_ask_for_unbounded_work(capped, tmp_path, kind):
    make, cause = PACKED[kind]
    (path := tmp_path / "input").write_bytes(make())
    [message] = capped("lab.load(path)", path=path)
    assert "Nothing could be loaded" in message
    assert cause in message


def test_a_table_past_200_mb_is_refused(capped, tmp_path):
    with (path := tmp_path / "input.csv").open("wb") as file:
        file.write(b"question,answer\n" + b"q,a\n" * MB)
        file.truncate(4096 * MB)
    assert all(
        "200 MB" in message for message in capped("lab.load(path)", "lab.dataset('d', path)", path=path)
    )


def test_a_record_past_256_mb_is_refused(capped, tmp_path):
    with (path := tmp_path / "input.json").open("wb") as file:
        file.writelines([b'{"question": "', *[b"x" * MB] * 257, b'"}'])
    assert "256 MB" in capped("lab.load(path)", path=path, megabytes=1000)[0]


def test_a_zip_past_1_gb_inside_another_archive_is_refused(capped, tmp_path):
    block = gzip.compress(os.urandom(2**15) + b" " * 8 * MB)  # noise keeps it under the limit on the ratio
    (path := tmp_path / "input").write_bytes(gzip.compress(b"PK\x03\x04") + block * 512)
    assert "over 1024 MB" in capped("lab.load(path)", path=path, megabytes=1600)[0]


def test_a_large_workbook_that_unpacks_past_4_gb_is_refused(capped, tmp_path):
    openpyxl.Workbook().save(path := tmp_path / "input.xlsx")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/sharedStrings2.xml", b" " * 30 * MB)
        archive.getinfo("xl/sharedStrings2.xml").file_size = 4097 * MB
    assert "is 4,096 MB" in capped("lab.dataset('d', path)", path=path)[0]


def test_a_request_that_unpacks_past_64_mib_is_refused(capped, tmp_path):
    (path := tmp_path / "input").write_bytes(gzip_bomb())
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    assert "64 MiB" in capped(f"post({headers})", path=path)[0]


def test_text_and_files_past_their_limits_are_refused(capped):
    calls = {
        "lab.add_feedback(trace_id, 'x' * 10**8, True)": "limit is 100",
        "lab.add_feedback(trace_id, 'note', 'x' * 10**8)": "limit is 500",
        "lab.add_feedback(trace_id, 'ok', True, rationale='x' * 10**8)": "limit is 500",
        "lab.traces(search='x' * 10**8)": "at most 1,000",
        "lab.traces('true or ' * 10**7)": "100,000",
        "lab.traces('(' * 40_000 + 'true' + ')' * 40_000)": "Cannot use the filter",
        "lab.traces('1 + ' * 900 + '1')": "Cannot use the filter",
        "lab.traces('1 + ' * 200 + '1 > 0')": "nested too deeply",
        "lab.evaluate(fill_workdir, ['q']).records[0].error": "100 MB",
        "lab.evaluate(crowd_workdir, ['q']).records[0].error": "left 1,001 files",
    }
    for message, cause in zip(capped(*calls), calls.values(), strict=True):
        assert cause in message


def test_a_payload_past_128_mib_is_left_out_and_its_trace_kept(capped):
    record = "lab.record() and al.trace(len, name='large')('x ' * 2**26) and lab.flush()"
    kept = "lab.traces('incomplete').select('name', 'request').rows()"
    assert capped(record, kept, megabytes=1000)[1] == "[('large', None)]"
