import json

import pandas as pd
import pytest

import agentlab as al

TAU = {"case": "task_id", "trial": "trial", "messages": "traj", "scores": ["reward"], "error": "info.error"}
TALK = [
    {"role": "user", "content": "Price?"},
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "price", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "12"},
    {"role": "assistant", "content": "It is 12."},
]
ROWS = [
    {"task_id": 0, "trial": 0, "reward": 1.0, "traj": TALK, "info": {}},
    {"task_id": 0, "trial": 0, "reward": 0.0, "traj": TALK, "info": {}},
    {"task_id": 1, "trial": 0, "reward": 1.0, "traj": [], "info": {"error": "Timeout"}},
]


def test_conversations_become_traces_and_every_row_counts_once(lab, tmp_path):
    path = tmp_path / "results.json"
    path.write_text(json.dumps(ROWS))
    run = lab.load_run(path, version="v1", **TAU)
    assert run.results.select("case_id", "trial", "answer", "state", "reward", "passed").rows() == [
        ("0", 0, "It is 12.", "OK", True, True),
        ("0", 1, "It is 12.", "OK", False, False),
        ("1", 0, None, "ERROR", False, False),
    ]
    assert run.summary.select("mean", "n").row(0) == (0.25, 2)
    assert (run.pass_hat_k(2), run.pass_at_k(2)) == (0, 1)
    with pytest.raises(al.InputError, match="trials=3"):
        run.pass_hat_k(3)
    assert lab.load_run(path, version="v1", **TAU).run_id == run.run_id
    assert (lab.runs().height, lab.traces("scores.reward = false").height, lab.traces().height) == (1, 2, 3)
    assert run.rescore(al.scorers.tools_required("price")).results["tools_required"].to_list() == [
        True,
        True,
        False,
    ]


def test_a_frame_or_a_sheet_of_questions_and_answers_loads_alike(lab):
    frame = pd.DataFrame(
        {
            "q": ["a", "b", "c"],
            "out": ["1", "2", "3"],
            "ok": ["Yes", "no", None],
            "grade": [7, 9.5, 2],
            "cost": [0, 1, 2],
        }
    )
    scores = {"ok": {}, "grade": {"range": (0, 10), "pass_mark": 7}, "cost": {}}
    for source in (frame, frame.to_csv(index=False, sep=";").encode()):
        run = lab.load_run(source, question="q", answer="out", scores=scores)
        assert run.results.select("answer", "ok", "grade", "cost", "passed").rows() == [
            ("1", True, 7, 0, True),
            ("2", False, 9.5, 1, False),
            ("3", None, 2, 2, False),
        ]
        assert run.summary["errors"].to_list() == [1, 0, 0]
        assert lab.get_trace(run.results["trace_id"][0]).request == "a"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"task_id": None}, "row 3: it has no 'task_id'"),
        ({"traj": [5]}, "row 3: Message 1"),
        ({"trial": "x"}, "row 3: the trial"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(lab, change, cause):
    with pytest.raises(al.InputError, match=cause):
        lab.load_run([*ROWS[:2], ROWS[2] | change], **TAU)
    assert (lab.runs().height, lab.traces().height) == (0, 0)


def test_a_mistyped_column_is_refused(lab):
    with pytest.raises(al.InputError, match=r"'rewrd'; the columns are.*'reward'"):
        lab.load_run(ROWS, **TAU | {"scores": ["rewrd"]})


def test_tau_bench_gives_its_published_figures(lab, public_data):
    run = lab.load_run(public_data / "runs/tau-airline/gpt-4o-airline.json", **TAU)
    assert [round(run.pass_hat_k(k), 3) for k in (1, 2, 3, 4)] == [0.420, 0.273, 0.220, 0.200]
    assert [lab.spans(f"kind = '{kind}'").height for kind in ("llm", "tool")] == [2454, 1164]
    for name, passed, crashed in [
        ("tool-calling", 73, 0),
        ("tool-calling-with-preconditions", 70, 0),
        ("assertions-agent", 35, 34),
    ]:
        run = lab.load_run(public_data / f"runs/tau-retail/{name}.json", **TAU)
        assert (run.results["passed"].sum(), run.totals["crashes"], run.summary["n"][0]) == (
            passed,
            crashed,
            100,
        )


def test_crashes_are_found_unnamed_and_a_mistyped_name_for_them_is_refused(lab):
    assert lab.load_run(ROWS, **TAU | {"error": None}).results["error"].to_list() == [None, None, "Timeout"]
    with pytest.raises(al.InputError, match=r"'info\.eror'"):
        lab.load_run(ROWS, **TAU | {"error": "info.eror"})
    assert lab.load_run(ROWS[:2], **TAU).totals["crashes"] == 0
