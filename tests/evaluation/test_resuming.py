import inspect
import os
import signal
import subprocess
import sys
import threading

import pytest

import agentlab as al


def test_an_interrupt_keeps_finished_cases_and_resuming_repeats_none(lab, cases, exact):
    asked, release = [], threading.Event()

    def agent(question):
        asked.append(question)
        if asked == ["a", "b", "c"]:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            release.wait(60)
        return question.upper()

    with pytest.raises(KeyboardInterrupt) as stopped:
        lab.evaluate(agent, cases, exact, version="v1", concurrency=1)
    release.set()
    assert "keeps its 2 of 4 results" in stopped.value.__notes__[0]
    assert "interrupted with 2 of 4 results" in repr(lab.get_run("v1"))

    run = lab.evaluate(agent, cases, exact, version="v1", concurrency=1, resume=True)
    assert (asked, run.state, run.results["passed"].sum()) == (list("abccd"), "finished", 4)
    assert (lab.runs().height, lab.traces().height, lab.assessments().height) == (1, 4, 4)


def mortal(question):
    if question == "c" and __name__ == "__main__":
        os.kill(os.getpid(), signal.SIGKILL)
    return f"{question.upper()}{' ' * (__name__ == '__main__')}"  # a space marks the first process's answers


KILLED = f"""
import os, signal, sys
import agentlab as al

{inspect.getsource(mortal)}
al.Lab(sys.argv[1]).evaluate(mortal, "letters", al.scorers.exact(), version="v1", concurrency=1)
"""


def test_a_killed_run_resumes_in_another_process(lab, cases, exact):
    assert subprocess.run([sys.executable, "-c", KILLED, lab.path], check=False).returncode == -signal.SIGKILL
    run = lab.get_run("v1")
    assert run.state == lab.runs()["state"][0] == "interrupted"
    with pytest.raises(al.InputError, match="2 cases to run"):
        run.resume()
    with pytest.raises(al.InputError, match="not the scorer"):
        run.resume(mortal, al.scorers.exact(ignore_case=True))
    with pytest.raises(al.InputError, match="still needs its scorer 'exact'"):
        run.resume(mortal)
    with pytest.raises(al.InputError, match="resume"):
        run.rescore(exact)

    run.resume(mortal, exact)
    assert run.results["answer"].to_list() == ["A ", "B ", "C", "D"]
    assert (run.results["passed"].sum(), lab.traces("scores.exact").height) == (4, 4)


def test_an_answer_whose_scoring_was_interrupted_is_only_scored(lab, cases):
    asked, stops = [], [KeyboardInterrupt]

    @al.scorer
    def slow(question) -> bool:
        if question == "b" and stops:
            raise stops.pop()
        return True

    options = {"cases": cases, "scorers": slow, "concurrency": 1, "resume": True}
    with pytest.raises(KeyboardInterrupt):
        lab.evaluate(asked.append, **options)
    assert lab.evaluate(asked.append, **options).results["passed"].all()
    assert asked == list("abcd")


def test_a_retry_runs_only_the_crashes(lab, cases, exact):
    asked = []

    def agent(question):
        asked.append(question)
        if question == "b" and asked.count("b") == 1:
            raise ConnectionError
        return question.upper() if question != "d" else "wrong"

    run = lab.evaluate(agent, cases, exact)
    assert run.resume().totals["crashes"] == 1
    assert run.retry().results["passed"].to_list() == [True, True, True, False]
    assert (sorted(asked), lab.runs()["pass_rate"][0]) == (list("abbcd"), 0.75)


def test_a_run_in_progress_cannot_be_resumed_or_deleted_from_elsewhere(lab):
    def agent(question):
        run = lab.get_run("v1")
        with pytest.raises(al.InputError, match="elsewhere"):
            run.resume(agent)
        with pytest.raises(al.InputError, match="still running"):
            lab.delete_runs(run)
        run.set_color("#008080")
        return run.state

    run = lab.evaluate(agent, ["q"], version="v1")
    assert (run.results["answer"][0], run.info.color) == ("running", "#008080")


def test_a_changed_agent_cannot_finish_anothers_run(lab, cases):
    run = lab.evaluate(lab.agent("mine", lambda question: 1 / 0, instructions="one"), cases)
    with pytest.raises(al.InputError, match="version 1 of 'mine'"):
        run.retry(lab.agent("mine", lambda question: "fine", instructions="two"))


def test_an_edited_function_starts_a_run_of_its_own(lab, cases, exact):
    def agent(question):
        if question == "c":
            raise KeyboardInterrupt
        return "old"

    with pytest.raises(KeyboardInterrupt):
        lab.evaluate(agent, cases, exact, version="v1", concurrency=1)

    def agent(question):
        return "new"

    run = lab.evaluate(agent, cases, exact, version="v1", resume=True)
    assert run.results["answer"].to_list() == ["new"] * 4


def test_another_function_cannot_finish_a_run(lab, cases, exact):
    def agent(question):
        raise RuntimeError("down")

    run = lab.evaluate(agent, cases, exact)

    def agent(question):
        return question.upper()

    with pytest.raises(al.InputError, match="An edited one needs a new run"):
        run.retry(agent)
    assert run.refresh().totals["crashes"] == 4
