import asyncio
import hashlib
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import agentlab as al
from agentlab import operations as ops
from tests.support.operations import add_tasks, work
from tests.support.spans import bytes_on_disk, make_span

VIEWS = ("tasks", "contexts", "tool_calls", "decisions", "validations", "rejections")


def only(frame, *columns):
    [row] = frame.select(columns).rows()
    return row


def test_each_record_keeps_what_it_was_given(lab):
    with lab.task("reorder", task_id=41):
        seen = ops.context(
            "erp",
            "supplier/17",
            version=3,
            scope="buyers",
            reason="cheapest",
            quality="stale",
            content="冻结",
        )
        ops.decision(
            "choose supplier",
            "S-17",
            evidence=[seen, "price list"],
            rules="lowest price",
            risk_rules=["new bank account"],
            confidence=0.75,
            alternatives=("S-2", "S-9"),
            why_no_person="under the limit",
        )
        ops.validation(
            "rule", "not frozen", "skipped", reason="no field", evidence="reply", needs_review=True
        )

    digest = "sha256:" + hashlib.sha256("冻结".encode()).hexdigest()
    assert lab.contexts().row(0)[:8] == (
        "41",
        "erp",
        "supplier/17",
        "3",
        "buyers",
        "cheapest",
        "stale",
        digest,
    )
    assert lab.decisions().row(0)[:9] == (
        *("41", "choose supplier", "S-17", ["erp supplier/17, version 3", "price list"], ["lowest price"]),
        *(["new bank account"], 0.75, ["S-2", "S-9"], "under the limit"),
    )
    assert lab.validations().row(0)[:7] == (
        "41",
        "rule",
        "not frozen",
        "skipped",
        ["reply"],
        True,
        "no field",
    )
    assert "冻结".encode() not in bytes_on_disk(lab)


def test_content_is_hashed_by_value_and_kept_only_on_request(lab):
    with lab.record():
        first = ops.context("db", "1", content={"a": 1, "b": [2]})
        second = ops.context("db", "1", content={"b": [2], "a": 1}, keep_content=True)
        third = ops.context("db", "1", content={"a": 1, 2: "b"})
    assert first.content_hash == second.content_hash != third.content_hash
    assert lab.spans("outputs is not null")["outputs"].to_list() == ['{"b":[2],"a":1}']
    assert lab.contexts()["task_id"].to_list() == [None] * 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.validation("rule", "x", "skipped"), "skipped with no reason"),
        (lambda: ops.validation("rule", "x", "skipped", reason="  "), "skipped with no reason"),
        (lambda: ops.validation("rule", "x", None), "'pass', 'fail', 'skipped'"),
        (lambda: ops.decision("pick", "a", confidence=80), "from 0 to 1"),
        (lambda: ops.decision("pick", "a", confidence=float("nan")), "from 0 to 1"),
        (lambda: ops.decision("pick", ""), "`action`"),
        (lambda: ops.task("x", risk="severe"), "'low', 'medium', 'high'"),
        (lambda: ops.task("x", fields=["a"]), "names and values"),
        (lambda: ops.task("x").complete(), "is not open"),
        (lambda: ops.context("db", "1", content=pl.DataFrame({"a": [1]})), "DataFrame has no JSON form"),
        (lambda: ops.context("db", "1", content="a", content_hash="b"), "give one of them"),
        (lambda: ops.gateway(permission="ask"), "'require_approval'"),
        (lambda: ops.gateway("name"), "not callable"),
        (lambda: ops.gateway(key=""), "hash key is empty"),
    ],
)
def test_a_bad_value_is_refused_by_name(call, message):
    with pytest.raises(al.InputError, match=message):
        call()


def test_own_fields_keep_their_types_and_can_be_filtered(lab):
    tool = ops.gateway(lambda: 1, fields={"team": "erp"})
    for number, region in enumerate(["华东", "west"]):
        own = {"region": region, "lines": number, "order": 2**70, "codes": ["007"]}
        with lab.task("reorder", task_id=region, fields=own) as task:
            ops.decision("pick", "a", fields=own)
            ops.context("db", "1", fields=own)
            ops.validation("rule", "x", True, fields=own)
            tool()
            task.update(fields={"urgent": not number})
        lab.reject(region, "no", fields=own)
    for view in set(VIEWS) - {"tool_calls"}:
        found = getattr(lab, view)("fields.region = '华东' and fields.lines = 0")
        assert only(found, "task_id") == ("华东",)
        assert found["fields"][0].items() >= {"lines": 0, "order": str(2**70), "codes": '["007"]'}.items()
    assert lab.sql("select task_id from tasks where fields.urgent").rows() == [("华东",)]
    assert lab.tool_calls("fields.team = 'erp'").height == 2


def test_records_follow_work_into_threads_and_tasks_without_mixing(lab):
    def note(name):
        ops.decision("pick", name)

    async def job(name, pool):
        with ops.task("job", task_id=name):
            await asyncio.sleep(0)
            await asyncio.wrap_future(pool.submit(note, name))
            note(name)
            thread = threading.Thread(target=note, args=[name])
            thread.start()
            thread.join()

    async def both():
        with ThreadPoolExecutor(1) as pool:
            await asyncio.gather(job("a", pool), job("b", pool))

    with lab.record():
        asyncio.run(both())
    assert sorted(lab.decisions().select("task_id", "action").rows()) == [("a", "a")] * 3 + [("b", "b")] * 3


def test_the_agents_code_works_the_same_when_nothing_records():
    with ops.task("job") as task:
        assert ops.current_task() is task
        assert ops.validation("rule", "x", False).result == "fail"
        task.hand_over("unsure")
    assert (task.status, task.trace_id, ops.current_task()) == ("blocked", None, None)


def test_other_libraries_spans_of_the_same_kinds_are_not_records(lab):
    with lab.record():
        for kind in ("task", "tool", "decision"):
            with al.span("theirs", kind=kind, attributes={"agentlab.task_id": "x"}):
                pass
    assert [getattr(lab, view)().height for view in VIEWS] == [0] * 6
    assert [lab.sql(f"select count(*) from {view}").item() for view in VIEWS] == [0] * 6


def test_the_trace_still_reads_as_its_question_and_answer(lab):
    agent = lab.agent("buyer", lambda question: "Northgate")
    with lab.task("reorder") as task:
        ops.context("erp", "1", content="row", keep_content=True)
        agent("Who sells bolts?")
        ops.validation("rule", "not frozen", True)
        task.complete("recommended")
    assert only(lab.traces(), "request", "response") == ("Who sells bolts?", "Northgate")
    assert only(lab.tasks(), "agent", "version", "outcome") == ("buyer", "buyer@1", "recommended")


@pytest.mark.parametrize("form", ["mlflow", "otlp", "parquet", "merge"])
def test_records_survive_export_and_merge(lab, tmp_path, form):
    add_tasks(lab, "a", 1, skipped=1, denied=1, handed=1)
    lab.update_task("a-handed-0", status="completed")
    lab.reject("a-skipped-0", "Frozen")
    with al.Lab(tmp_path / "other") as other:
        if form == "merge":
            other.merge(lab)
        else:
            path = tmp_path / ("out.parquet" if form == "parquet" else "out.jsonl")
            lab.export(path, format=form)
            other.load(path)
        for view in VIEWS[:5]:
            # MLflow keeps the time of feedback to the millisecond.
            kept = [
                getattr(one, view)().drop("updated_at", "rejected_at", strict=False) for one in (lab, other)
            ]
            assert kept[0].equals(kept[1]), view
        assert only(other.rejections(), "task_id", "reason") == ("a-skipped-0", "Frozen")


def test_a_purge_takes_the_records_with_it(lab):
    add_tasks(lab, "a", 1, alone=400, skipped=1)
    lab.reject("a-skipped-0", "Frozen")
    assert lab.tasks().height == 401
    lab.purge("request like '%skipped%'")
    assert [getattr(lab, view)().height for view in VIEWS] == [400] * 5 + [0]


def test_hashes_only_keeps_the_figures_and_no_free_text(tmp_path):
    with al.Lab(tmp_path / "lab", privacy=al.Privacy(hashes_only=True)) as lab:
        with lab.record():
            work("skipped", "T1")
        assert only(lab.tasks(), "task_id", "tenant", "unverified", "cost") == ("T1", "acme", True, 0.02)
        assert lab.tool_calls()["missing_fields"].to_list() == [["frozen"]]
        stored = bytes_on_disk(lab)
        for text in (b"Northgate", b"S-17", b"no such field", b"read the order", b"east", b"Find a supplier"):
            assert text not in stored


def test_masking_does_not_merge_tickets_or_tenants(tmp_path):
    ids = ["4111111111111111", "4012888888881881"]
    with al.Lab(tmp_path / "lab", privacy=al.Privacy()) as lab:
        for task_id, tenant in zip(ids, ["a@x.com", "b@x.com"], strict=True):
            with lab.task("pay", task_id=task_id, tenant=tenant):
                ops.validation("rule", "x", True)
        lab.update_task(ids[0], follow_up="call")
        lab.reject(ids[1], "no")
        tasks = lab.tasks()
        assert tasks.select("status", "follow_up").rows() == [("rejected", None), ("completed", "call")]
        assert tasks["tenant"].n_unique() == 2
        assert not any(text.encode() in bytes_on_disk(lab) for text in (*ids, "a@x.com"))


def test_recording_loads_no_frame_library(tmp_path):
    code = f"""
import sys, agentlab as al
with al.Lab({str(tmp_path / "lab")!r}).task("job"):
    al.operations.gateway(lambda: 1)()
    al.operations.decision("pick", "a")
print([name for name in ("polars", "duckdb", "numpy", "pandas", "pydantic") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_a_loaded_record_with_wrong_types_spoils_no_frame(lab):
    add_tasks(lab, "a", 1, alone=1)
    odd = {"agentlab.record": "task", "agentlab.task_id": "B", "record.plan": 3, "record.fields": "text"}
    lab.store.add_spans([make_span("odd", kind="task", attributes_json=json.dumps(odd))])
    assert sorted(lab.tasks().select("task_id", "fields").rows()) == [
        ("B", {"region": None}),
        ("a-alone-0", {"region": "east"}),
    ]


@pytest.mark.parametrize("privacy", [al.Privacy(), al.Privacy(hashes_only=True)])
def test_a_private_export_keeps_each_rejection_on_its_ticket(lab, tmp_path, privacy):
    with lab.record(), al.span("batch"):
        for task_id in ("A", "B", "4111111111111111"):
            work("alone", task_id)
    lab.reject("B", "Wrong")
    lab.reject("4111111111111111", "Wrong")
    lab.export(tmp_path / "out.jsonl", format="otlp", privacy=privacy)
    with al.Lab(tmp_path / "other") as other:
        other.load(tmp_path / "out.jsonl")
        assert other.tasks()["status"].to_list() == ["rejected", "rejected", "completed"]
