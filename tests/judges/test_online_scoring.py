import subprocess
import sys
import threading
import time
from datetime import UTC, datetime

import pytest

import agentlab as al
from agentlab.evaluation.online import SavedScorers, Watcher, watcher
from agentlab.evaluation.online.command import watch
from tests.support.endpoint import Fail, Say

OTHER_PROCESS = """
import sys
import agentlab as al
from agentlab.evaluation.online import Watcher

lab = al.Lab(sys.argv[1])
lab.add_model("judge", al.Model("scripted", base_url=sys.argv[2], concurrency=2))
print(lab.traces().height, flush=True)
Watcher(lab.store, lab.models, {}).poll()
"""


def poll(lab, **code):
    """What a newly started watcher does in its first round."""
    fresh = Watcher(lab.store, lab.models, {name: al.scorer(function) for name, function in code.items()})
    fresh.poll()
    return fresh


def scored(lab, name="safety"):
    return sorted(lab.assessments(f"name = '{name}' and error is null")["trace_id"])


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def short(answer) -> bool:
    return len(answer) < 10


def test_only_new_finished_matching_traces_outside_runs_are_scored(lab, model, record):
    record(tags={"env": "prod"})
    lab.save_scorer(al.scorers.safety(model), where="tags.env = 'prod' or run_id is not null")
    wanted = record(tags={"env": "prod"})
    record(tags={"env": "dev"})
    lab.evaluate(lambda question: "a", [{"question": "q"}], [])
    with lab.record(tags={"env": "prod"}), al.span("slow", inputs="q") as slow:
        lab.flush()
        poll(lab)
        assert scored(lab) == [wanted]
    poll(lab)
    assert scored(lab) == sorted([wanted, slow.trace_id])
    assert lab.traces("scores.safety").height == 2


def test_sampling_is_by_trace_id_and_since_reaches_back(lab, record):
    ids = [record() for _ in range(300)]
    for name, rate in (("few", 0.1), ("half", 0.5), ("none", 0)):
        lab.save_scorer(short, name=name, sample_rate=rate, since=datetime(2020, 1, 1, tzinfo=UTC))
    poll(lab, short=short)
    assert scored(lab, "half") == sorted(i for i in ids if watcher.sampled(i, 0.5))
    assert set() < set(scored(lab, "few")) < set(scored(lab, "half"))
    assert scored(lab, "none") == []
    assert sum(watcher.sampled(f"{n:032x}", 0.1) for n in range(10_000)) == pytest.approx(1000, abs=100)


def test_two_processes_and_a_restart_give_each_trace_one_score_and_one_call(lab, endpoint, record):
    endpoint.delay = 0.02
    lab.add_model("judge", endpoint.model(concurrency=2))
    lab.save_scorer("safety", model="judge")
    ids = [record(f"question {n}") for n in range(40)]
    lab.flush()
    with subprocess.Popen(
        [sys.executable, "-c", OTHER_PROCESS, lab.path, endpoint.url], stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        poll(lab)
    assert (other.returncode, poll(lab).scored) == (0, 0)
    assert scored(lab) == sorted(ids)
    assert (len(endpoint.requests), endpoint.peak) == (40, 2)


def test_a_running_watcher_follows_edits_and_ends_with_the_lab(lab, endpoint, model, record):
    lab.add_model("judge", model)
    running = lab.watch(interval=0.01)
    assert lab.watch(interval=0.01) is running
    lab.save_scorer("judge", name="tone", model="judge", prompt="Is it polite?")
    first = record()
    until(lambda: running.scored == 1)
    lab.edit_scorer("tone", enabled=False)
    record("While it was off")
    lab.edit_scorer("tone", enabled=True, prompt="Is it warm?")
    last = record()
    until(lambda: running.scored == 2)
    assert scored(lab, "tone") == sorted([first, last])
    assert "Is it warm?" in endpoint.requests[-1]["messages"][0]["content"]
    lab.close()
    assert not running.running


def test_switching_off_stops_a_batch_and_keeps_what_was_paid_for(lab, endpoint, record):
    hold = threading.Event()
    endpoint.queue(Say('{"verdict": "yes"}', hold=hold))
    lab.save_scorer(al.scorers.safety(endpoint.model(concurrency=1)))
    for number in range(4):
        record(f"question {number}")
    with lab.watch(interval=0.01) as running:
        until(lambda: endpoint.requests)
        lab.edit_scorer("safety", enabled=False)
        hold.set()
        running.poll()
    assert (len(scored(lab)), len(endpoint.requests)) == (1, 1)


def test_a_higher_rate_does_not_reach_back_and_saving_again_changes_nothing(lab, model, record):
    saved = lab.save_scorer(al.scorers.safety(model), sample_rate=0)
    record()
    assert lab.save_scorer(al.scorers.safety(model)) == saved
    lab.edit_scorer("safety", sample_rate=1)
    assert poll(lab).scored == 0


def test_a_failure_is_shown_then_tried_again_as_the_same_score(lab, endpoint, model, record, monkeypatch):
    endpoint.queue(Fail(500))
    lab.save_scorer(al.scorers.safety(model))
    trace_id = record()
    assert (poll(lab).errors, poll(lab).errors) == (1, 0)
    assert "500" in lab.assessments()["error"].item()
    monkeypatch.setattr(watcher, "RETRY_AFTER", (0, 0))
    poll(lab)
    assert (scored(lab), lab.assessments().height) == ([trace_id], 1)

    endpoint.respond = Fail(500)
    record("Another")
    assert (poll(lab).errors, poll(lab).errors) == (3, 0)


def test_a_rate_limit_is_waited_out(lab, endpoint, record):
    endpoint.queue(Fail(429, retry_after=0.05))
    lab.save_scorer(al.scorers.safety(endpoint.model()))
    record()
    assert poll(lab).scored == 1


def test_a_crash_fails_without_a_call(lab, endpoint, model):
    lab.save_scorer(al.scorers.relevance(model))
    with pytest.raises(RuntimeError), lab.record(), al.span("agent", inputs="q"):
        raise RuntimeError
    poll(lab)
    assert (lab.assessments()["value"].to_list(), endpoint.requests) == ([False], [])


def test_a_trace_waits_for_its_root(lab, monkeypatch):
    lab.save_scorer(short)
    now = time.time_ns()
    lab.store.add_spans(
        [al.Span(trace_id="a" * 32, span_id="2", parent_id="1", name="t", start_ns=now, end_ns=now)]
    )
    assert poll(lab, short=short).scored == 0
    monkeypatch.setattr(watcher, "WAIT_FOR_ROOT", 0)
    assert poll(lab, short=short).scored == 1


def test_a_lab_keeps_no_key_address_or_code_so_another_process_must_bring_its_own(lab, endpoint, record):
    lab.save_scorer(al.scorers.safety(endpoint.model(api_key="k-very-secret")))
    lab.save_scorer(short)
    record()
    lab.flush()
    stored = (lab.path / "catalog.sqlite").read_bytes()
    assert not any(secret in stored for secret in (b"k-very-secret", endpoint.url.encode(), b"len(answer)"))
    with al.Lab(lab.path) as other, other.watch(interval=0.01) as running:
        running.poll()
        assert "add_model('scripted'" in running.problems["safety"]
        assert "no function named 'short'" in running.problems["short"]
        assert other.assessments().is_empty()
        other.add_model("scripted", endpoint.model())
        other.watch([short]).poll()
        assert (running.scored, running.problems) == (2, {})


def test_a_saved_judge_is_the_judge_that_was_saved(lab, model):
    for judge in (
        al.scorers.judge(model, "How kind?", range=(1, 5), pass_mark=4, name="kind"),
        al.scorers.guidelines(model, {"brief": "Be brief."}),
        al.scorers.grounding(model, environment={"区域": "上海"}, pass_mark=80),
    ):
        lab.save_scorer(judge, enabled=False)
        assert lab.get_scorer(judge.name).version == judge.version
    lab.delete_scorer("guidelines")
    lab.edit_scorer("kind", kind="safety")
    assert lab.scorers().select("name", "kind", "model", "enabled").rows() == [
        ("kind", "safety", "scripted", False),
        ("grounding", "grounding", "scripted", False),
    ]


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("safety", {"sample_rate": 10}, "share from 0 to 1"),
        ("safety", {"where": "colour = 1"}, "no column 'colour'"),
        ("safety", {"name": "a.b"}, "has a '.'"),
        ("safety", {"model": None}, "add_model"),
        ("safety", {"rate": 0.1}, "'rate'"),
        ("safety", {"since": "yesterday"}, "datetime"),
        ("safe", {}, "one of correctness"),
        ("judge", {}, "prompt"),
    ],
)
def test_a_bad_setting_is_refused_and_nothing_is_saved(lab, kind, settings, message):
    with pytest.raises(al.InputError, match=message):
        lab.save_scorer(kind, **{"model": "judge"} | settings)
    assert SavedScorers(lab.store).list() == []


def test_the_command_takes_models_from_the_environment_and_code_from_a_file(
    lab, endpoint, record, tmp_path, monkeypatch, capsys
):
    (tmp_path / "mine.py").write_text("import agentlab as al\n@al.scorer\ndef short(answer): return False")
    for name, value in endpoint.env.items():
        monkeypatch.setenv(name, value)
    lab.save_scorer("safety", model="judge")
    lab.save_scorer(short)
    record()
    assert watch(lab.store, once=True) == 1
    assert watch(lab.store, ["judge=large"], [str(tmp_path / "mine.py")], once=True) == 0
    assert "Wrote 2 scores and 0 errors." in capsys.readouterr().out
    assert endpoint.requests[0]["model"] == "large"
