import asyncio
import json
import threading

import polars as pl
import pytest

import agentlab as al
from agentlab.evaluation import workdir
from agentlab.evaluation.runs import resolve_runs
from tests.support.endpoint import Endpoint, Fail, Raw, Say, call, last_text

YES, NO = ({"reason": "so", "verdict": verdict} for verdict in ("yes", "no"))


def upper(question):
    return question.upper()


def row(run, scorer):
    return run.summary.row(by_predicate=pl.col("scorer") == scorer, named=True)


async def awaited(question):
    await asyncio.sleep(0)
    return question.upper()


def streamed(question):
    yield from ("", question.upper())


@pytest.mark.parametrize("agent", [upper, awaited, streamed, al.trace(upper, kind="agent")])
def test_any_callable_gives_results_traces_and_scores(lab, cases, exact, agent):
    run = lab.evaluate(agent, cases, [exact], version="v1", name="first", trials=2)
    assert run.results.columns[:8] == [
        "case_id",
        "trial",
        "trace_id",
        "question",
        "answer",
        "state",
        "passed",
        "exact",
    ]
    assert run.results.select("answer", "trial").rows() == [(a, trial) for a in "ABCD" for trial in (0, 1)]
    wilson = pytest.approx(0.5101, abs=0.12)
    assert row(run, "exact") == {
        "scorer": "exact",
        "mean": 1,
        "low": wilson,
        "high": 1,
        "n": 4,
        "errors": 0,
        "not_applicable": 0,
    }
    traces = lab.traces("scores.exact and version = 'v1' and run_name = 'first'")
    assert set(traces.select("trace_id", "request", "response").rows()) == set(
        run.results.select("trace_id", "question", "answer").rows()
    )
    assert lab.spans().height == 8


def test_a_crash_fails_its_case_and_pass_fail_scorers_and_nothing_else(lab, cases):
    def agent(question):
        if question == "b":
            raise SystemExit("gone")
        return question.upper()

    scorers = [
        al.scorer(lambda answer, expected: answer == expected, name="same"),
        al.scorer(lambda: 8, name="grade", range=(0, 10), pass_mark=5),
        al.scorer(lambda answer: len(answer), name="length"),
    ]
    run = lab.evaluate(agent, cases, scorers)
    crashed = run.results.select("state", "passed", "same", "grade", "length", "error").row(1)
    assert crashed == ("ERROR", False, False, 0, None, "SystemExit: gone")
    assert run.summary.select("mean", "n", "errors").rows() == [(0.75, 4, 0), (6, 4, 0), (1, 3, 0)]
    assert lab.traces("scores.same = false")["state"].to_list() == ["ERROR"]


def test_nan_is_unscored_and_half_a_surrogate_is_replaced(lab, cases, tmp_path):
    def ratio(question):
        return float("nan") if question == "a" else 0.5

    run = lab.evaluate(lambda question: "ok\ud83d", cases, [ratio, al.scorers.not_empty()])
    assert [row(run, "ratio")[key] for key in ("mean", "n", "errors")] == [0.5, 3, 1]
    assert run.results["passed"].to_list() == [None, True, True, True]
    assert set(lab.get_run(run.run_id).results["answer"]) == {"ok\ufffd"}
    assert "ok\ufffd" in run.export(tmp_path / "run.csv").read_text("utf-8")
    assert run.export(tmp_path / "run.xlsx").exists()


def test_an_undeclared_scorer_with_mixed_values_gives_no_wrong_mean(lab, cases):
    run = lab.evaluate(
        upper, cases, al.scorer(lambda question: {"a": True, "b": 0, "c": "", "d": True}[question])
    )
    assert run.results["lambda"].to_list() == [True, False, None, True]
    assert row(run, "lambda")["errors"] == 1
    assert lab.get_run(run.run_id).summary.equals(run.summary)


def test_a_veto_that_turns_out_unable_to_fail_passes_nothing(lab, cases, exact):
    scorers = [exact, al.scorer(lambda: 0, name="harmless")]
    with pytest.warns(al.AgentlabWarning, match="'harmless' cannot fail"):
        run = lab.evaluate(upper, cases, scorers, policy=al.Policy(vetoes=["harmless"]))
    assert run.results["passed"].null_count() == 4


@pytest.mark.parametrize(
    ("returned", "answer"),
    [
        ("", ""),
        (None, None),
        (4.0, "4"),
        ({"n": 1}, '{"n":1}'),
        ({"messages": [{"role": "assistant", "content": "Hi"}]}, "Hi"),
    ],
)
def test_an_answer_is_text(lab, returned, answer):
    assert lab.evaluate(lambda question: returned, ["q"]).results["answer"].to_list() == [answer]


def test_an_unreadable_verdict_is_an_error_that_can_be_retried(lab, cases):
    with Endpoint(YES, YES, NO, '{"reason": "cut') as endpoint:
        run = lab.evaluate(upper, cases, al.scorers.correctness(endpoint.model()), concurrency=1)
        assert [row(run, "correctness")[key] for key in ("mean", "n", "errors")] == [
            pytest.approx(2 / 3),
            3,
            1,
        ]
        assert run.results["passed"].to_list() == [True, True, False, None]
        assert run.scores["raw"][3] == '{"reason": "cut'
        endpoint.queue(YES)
        assert [row(run.retry(), "correctness")[key] for key in ("mean", "n", "errors")] == [0.75, 4, 0]
        assert len(endpoint.requests) == 5
    assert lab.traces("scores.correctness").height == 3


def test_agents_and_judges_share_one_limit_and_survive_a_429(lab):
    def respond(request):
        return YES if "response_format" in request else "fine"

    with Endpoint(Fail(429, retry_after=1), respond=respond, delay=0.01) as endpoint:
        model = endpoint.model(concurrency=2)
        judges = [make(model) for make in (al.scorers.correctness, al.scorers.relevance, al.scorers.safety)]
        run = lab.evaluate(lab.agent("a", model=model), [(f"q{n}", "fine") for n in range(12)], judges)
    assert (endpoint.peak, run.scores["value"].sum()) == (2, 36)


def test_judge_replies_are_cached_and_billed_but_trials_share_no_answer(lab, cases):
    def respond(request):
        return Say(json.dumps(YES), usage=(100, 10)) if "response_format" in request else last_text(request)

    with Endpoint(respond=respond) as endpoint:
        judge = al.scorers.correctness(endpoint.model("gpt-4o"))
        run = lab.evaluate(lab.agent("echo", model=endpoint.model()), cases, judge, trials=2, concurrency=1)
        again = run.rescore(judge)
    assert len(endpoint.requests) == 8 + 4
    assert run.judge_usage.row(0) == ("correctness", 400, 40, pytest.approx(0.0014))
    assert again.judge_usage.row(0) == ("correctness", 0, 0, 0)
    assert lab.traces().height == 8


def test_expectations_survive_a_run_with_no_scorers(lab, exact):
    run = lab.evaluate(upper, lab.dataset("d", [("a", "A"), ("b", None), ("c", "x")]))
    assert (run.summary.height, run.results["passed"].null_count()) == (0, 3)
    with Endpoint(YES, NO) as endpoint:
        scored = run.rescore([exact, al.scorers.correctness(endpoint.model())], concurrency=1)
    assert scored.summary.select("mean", "n", "errors", "not_applicable").rows() == [(0.5, 2, 0, 1)] * 2
    assert scored.results["expected"].to_list() == ["A", None, "x"]


def test_human_labels_and_rescoring_leave_a_runs_figures_alone(lab, cases):
    asked = []
    first = lab.evaluate(
        lambda q: asked.append(q) or "A", cases, al.scorers.exact(name="correct"), version="v1"
    )
    before = first.summary
    for trace_id in first.results["trace_id"]:
        lab.add_feedback(trace_id, "correct", True)
    second = first.rescore(al.scorers.not_empty(name="correct"))

    assert lab.get_run(first.run_id).summary.equals(before)
    assert (before["mean"][0], second.summary["mean"][0], len(asked)) == (0.25, 1, 4)
    kept = lab.assessments().group_by("source", "run_id").len().rows()
    assert set(kept) == {("human", None, 4), ("code", first.run_id, 4), ("code", second.run_id, 4)}
    assert lab.get_run("v1").info.parent_id == first.run_id


def test_rescoring_carries_other_scores_over_unless_told_not_to(lab, cases, exact):
    run = lab.evaluate(lambda question: "A", cases, exact)
    assert run.rescore(al.scorers.not_empty()).summary["mean"].to_list() == [0.25, 1]
    assert run.rescore(al.scorers.not_empty(), keep=False).totals["pass_rate"] == 1
    lenient = run.rescore(al.scorers.not_empty(), policy=al.Policy(threshold=0.5))
    assert lenient.results["passed"].all()


def test_five_hundred_cases_lose_no_trace_and_no_score(lab, exact):
    rows = [(f"q{n}", f"Q{n}") for n in range(500)]
    run = lab.evaluate(upper, rows, [exact, al.scorers.not_empty(), al.scorers.no_error()])
    assert (lab.traces().height, lab.assessments().height, run.results["passed"].sum()) == (500, 1500, 500)


def test_a_run_pins_what_it_used(lab, cases, exact):
    agent = lab.agent("mine", upper, instructions="Shout.")
    environment = {"label": "staging", "api_key": "hunter2hunter2"}
    run = lab.evaluate(agent, "letters", exact, version="v1", environment=environment, only="question < 'c'")
    cases.add([("e", "E")])
    info = lab.get_run(run.run_id).info
    assert (info.agent, info.agent_version, info.dataset, info.dataset_version) == ("mine", 1, "letters", 1)
    assert (info.metrics[0].version, info.environment["api_key"]) == (exact.version, "[REDACTED]")
    assert (len(run.dataset), run.results.height) == (4, 2)
    with pytest.raises(al.InputError, match="v1"):
        lab.evaluate(lab.agent("mine", upper, instructions="Whisper."), cases, exact, version="v1")
    assert lab.runs().height == 1


def test_runs_are_listed_coloured_and_deleted_without_their_labels(lab, cases, exact):
    assert lab.runs().is_empty()
    old = lab.evaluate(lambda question: "A", cases, exact, version="v1")
    lab.evaluate(upper, cases, exact, version="v2").set_color("#1f77b4")
    listed = lab.runs().select(
        "version", "pass_rate", "cases", "color", pl.col("scores").struct.field("exact")
    )
    assert listed.rows() == [("v2", 1, 4, "#1f77b4", 1), ("v1", 0.25, 4, None, 0.25)]
    assert lab.runs("scores.exact < 1")["run_id"].to_list() == [old.run_id]
    lab.add_feedback(old.results["trace_id"][0], "helpful", True)
    lab.delete_runs(old)
    assert lab.sql("select version from runs").rows() == [("v2",)]
    assert lab.traces("feedback.helpful").height == 1
    reader = al.Lab(lab.path, read_only=True)
    assert reader.get_run("v2").summary["mean"][0] == 1
    with pytest.raises(al.ReadOnlyError):
        reader.evaluate(upper, cases)
    reader.close()


def test_a_tag_means_its_newest_finished_run_on_the_shared_dataset(lab, cases):
    def resolve(*tags, **options):
        return [run.run_id for run in resolve_runs(lab.store, tags, **options)]

    other = lab.dataset("other", ["x"])
    lab.evaluate(upper, cases, version="v1")
    newest, candidate = (lab.evaluate(upper, cases, version=tag) for tag in ("v1", "v2"))
    lab.evaluate(upper, other, version="v1")
    assert resolve("v1", "v2") == resolve("v1", candidate) == [newest.run_id, candidate.run_id]

    lab.evaluate(upper, other, version="v2")
    with pytest.raises(al.InputError, match=r"\['letters', 'other'\]"):
        resolve("v1", "v2")
    named = lab.evaluate(lab.agent("mine", upper), cases, version="v2")
    with pytest.raises(al.InputError, match=r"several agents.*mine"):
        resolve("v1", "v2", dataset="letters")
    assert resolve("v2", dataset="letters", agent="mine") == [named.run_id]
    with pytest.raises(al.NotFoundError, match=r"'v3'.*'v1'"):
        resolve("v1", "v3")


def test_earlier_turns_reach_the_agent_or_are_refused(lab):
    rows = [{"question": "and?", "history": [{"role": "user", "content": "first"}]}]
    run = lab.evaluate(lambda question, history: history.pop()["content"], rows, trials=2)
    assert run.results["answer"].to_list() == ["first"] * 2
    for agent in (upper, lab.agent("mine", upper)):
        with pytest.raises(al.InputError, match="`history` parameter"):
            lab.evaluate(agent, rows)


def test_faults_stand_in_for_a_tool_in_their_own_case_only(lab):
    @al.trace(kind="tool")
    def price():
        return 12

    def agent(question):
        try:
            return price()
        except RuntimeError as error:
            return f"{error}, then {price()}"

    faults = [[], [{"tool": "price", "error": "down", "times": 1}], [{"tool": "price", "result": {}}]]
    run = lab.evaluate(
        agent, [{"question": "q", "faults": f} for f in faults], al.scorers.no_error(), trials=2
    )
    assert (
        run.results["answer"].to_list()[::2]
        == run.results["answer"].to_list()[1::2]
        == ["12", "down, then 12", "{}"]
    )
    assert run.results["passed"].all()
    with pytest.warns(al.AgentlabWarning, match="never happened"):
        lab.evaluate(upper, [{"question": "q", "faults": faults[1]}])


def test_faults_reach_the_ready_made_agents_tools(lab):
    def price() -> int:
        """Quote."""
        raise AssertionError("must not run")

    with Endpoint(call("price"), last_text) as endpoint:
        agent = lab.agent("a", model=endpoint.model(), tools=[price])
        run = lab.evaluate(agent, [{"question": "q", "faults": {"tool": "price", "error": "no route"}}])
    assert "no route" in run.results["answer"][0]


def test_a_timeout_fails_one_case_and_shows_where_it_hung(lab, cases, exact):
    release = threading.Event()
    slow = al.trace(lambda: release.wait(60), name="slow", kind="tool")
    run = lab.evaluate(lambda q: slow() if q == "c" else q.upper(), cases, exact, timeout=1)
    release.set()
    assert run.results["passed"].to_list() == [True, True, False, True]
    spans = lab.get_trace(run.results["trace_id"][2]).spans
    assert [(span.name, span.state) for span in spans] == [("agent", "ERROR"), ("slow", "ERROR")]
    assert "within 1 s" in run.results["error"][2]


def test_produced_files_are_kept_and_can_be_scored_later(lab, cases, tmp_path):
    (tmp_path / "private").write_text("mine")

    def agent(question):
        (workdir() / "report.md").write_text(question)
        (workdir() / "link").symlink_to(tmp_path / "private")
        return str(workdir())

    run = lab.evaluate(agent, cases)
    assert run.files(run.results["case_id"][1]) == {"report.md": b"b"}
    assert run.results["answer"].n_unique() == 4
    assert (
        run.rescore(lambda files, question: files["report.md"].decode() == question).results["passed"].all()
    )


def test_stored_traces_are_scored_against_their_expectations(lab, exact):
    with lab.record(version="live"):
        for question in "aab":
            al.trace(upper)(question)
        with pytest.raises(AttributeError):
            al.trace(upper)(3)
    for trace_id in lab.traces("request = 'a'")["trace_id"]:
        lab.add_expectation(trace_id, "answer", "A")
    run = lab.evaluate_traces(None, exact)
    assert run.results.select("question", "trial", "passed").rows() == [
        ("a", 0, True),
        ("a", 1, True),
        ("b", 0, None),
        ("3", 0, False),
    ]
    assert (run.version, lab.traces().height, lab.traces("scores.exact").height) == ("live", 4, 2)


def test_stored_traces_can_be_scored_as_a_datasets_cases(lab, cases, exact):
    agent = lab.agent("mine", upper)
    agent.tag("v1")
    for question in "ba":
        agent(question)
    run = lab.evaluate_traces(None, exact, cases=cases)
    assert run.results.select("case_id", "passed").rows() == [(c.case_id, True) for c in cases.cases[1::-1]]
    assert (run.version, run.info.dataset, run.info.agent, run.info.agent_version) == (
        "v1",
        "letters",
        "mine",
        1,
    )
    agent("z")
    with pytest.raises(al.InputError, match="asks 'z', as 0 of the cases"):
        lab.evaluate_traces(None, exact, cases=cases)


def test_cases_that_an_agent_was_taught_on_are_marked_with_their_paraphrases(lab):
    original = al.Case(question="a")
    agent = lab.agent("mine", upper)
    agent.update(agent.config.replace(taught_cases=[original.case_id]))
    run = lab.evaluate(agent, [original, {"question": "A?", "group": original.case_id}, "b"])
    assert run.results["taught"].to_list() == [True, True, False]


@pytest.mark.parametrize("privacy", [al.Privacy(), al.Privacy(hashes_only=True)], ids=["masked", "hashed"])
def test_a_private_answer_is_scored_whole_stored_masked_and_never_rescored_wrongly(tmp_path, privacy):
    with al.Lab(tmp_path / "private", privacy=privacy) as lab:
        run = lab.evaluate(lambda question: "ana@" + "example.com", ["Who?"], al.scorers.contains("@"))
        assert run.results["passed"].to_list() == [True]
        assert "masked" in run.rescore(al.scorers.contains("@")).scores["error"][0]
    assert not any(b"ana@example" in path.read_bytes() for path in lab.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trials": 0}, "`trials` is 0"),
        ({"concurrency": 0}, "`concurrency` is 0"),
        ({"timeout": -1}, "`timeout` is -1"),
        ({"version": 2}, "`version` is 2"),
        ({"only": "question = 'z'"}, "no cases to evaluate"),
        ({"only": ["nope"]}, "no case 'nope'"),
        ({"scorers": [al.scorers.exact(), al.scorers.exact()]}, "Two scorers"),
        ({"scorers": [al.scorers.exact]}, r"al.scorers.exact\(...\)"),
        ({"policy": al.Policy(vetoes=["safety"])}, "names 'safety'"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(lab, cases, options, cause):
    with pytest.raises(al.InputError, match=cause):
        lab.evaluate(upper, cases, **options)
    assert lab.runs().is_empty()


def test_by_default_judges_get_their_whole_limit_and_the_agent_its_own(lab):
    together, answering = threading.Barrier(12, timeout=20), threading.BoundedSemaphore(8)

    def agent(question):
        assert answering.acquire(blocking=False)
        threading.Event().wait(0.02)
        answering.release()
        return question

    with Endpoint(respond=lambda request: (together.wait(), YES)[1]) as endpoint:
        judge = al.scorers.relevance(endpoint.model(concurrency=12, retries=0))
        assert lab.evaluate(agent, [f"q{n}" for n in range(12)], judge).results["passed"].sum() == 12


def test_a_retried_judge_is_billed_for_both_tries(lab):
    with Endpoint(Say("{", usage=(10, 1)), Say(json.dumps(YES), usage=(10, 5))) as endpoint:
        run = lab.evaluate(upper, [("a", "A")], al.scorers.correctness(endpoint.model())).retry()
    assert run.judge_usage.select("input_tokens", "output_tokens").row(0) == (20, 6)


def test_usage_that_an_endpoint_does_not_report_is_unknown_and_not_free(lab):
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": json.dumps(YES)},
    }
    with Endpoint(Raw(json.dumps({"choices": [choice]}))) as endpoint:
        run = lab.evaluate(upper, [("a", "A")], al.scorers.correctness(endpoint.model()))
    assert run.judge_usage.rows() == [("correctness", None, None, None)]
    assert run.rescore(keep=False).judge_usage.is_empty()


@pytest.mark.parametrize(("calls_a_model", "under_way"), [(False, 7), (True, 4)])
def test_cases_queue_for_a_judge_only_if_the_agent_cannot_get_stuck_behind_them(
    lab, calls_a_model, under_way
):
    answered, seen = [], []

    def agent(question):
        with al.span("step", kind="llm" if calls_a_model else "chain"):
            answered.append(question)

    def respond(request):
        if len(seen) < 4:
            together.wait()
            threading.Event().wait(0.5)
            seen.append(len(answered))
            together.wait()
        return YES

    together = threading.Barrier(4, timeout=20)
    with Endpoint(respond=respond) as endpoint:
        lab.evaluate(
            agent,
            [f"q{n}" for n in range(12)],
            al.scorers.relevance(endpoint.model(concurrency=4)),
            concurrency=4,
        )
    assert (seen, endpoint.peak) == ([under_way] * 4, 4)
