import base64
import random
from datetime import timedelta

import pytest

import agentlab as al
from agentlab.memory import Example
from tests.support.spans import bytes_on_disk, make_span

IMAGE = "data:image/png;base64," + base64.b64encode(random.Random(0).randbytes(6000)).decode()


@pytest.mark.usefixtures("place")
def test_purged_bytes_leave_the_disk(lab):
    own, shared = IMAGE[:5002], IMAGE[:2002] + "AAAA"
    lab.store.add_spans(
        [make_span("gone", inputs=["private-1", own, shared]), make_span("kept", inputs=shared)]
    )
    lab.store.add_spans([make_span("gone", "late", "root", outputs="private-2")])
    label = lab.add_feedback("gone", "note", "private-3")
    lab.edit_assessment(label.assessment_id, value="private-4")
    lab.store.table("notes", str).put("n", "private-5", trace_id="gone")
    reader = al.Lab(lab.path)
    assert reader.traces("feedback.note like 'p%'").height == reader.assessments().height == 1
    assert lab.purge("trace_id = 'gone'") == 1
    assert b"private-" not in bytes_on_disk(lab)
    assert own.encode() not in bytes_on_disk(lab)
    assert (reader.traces()["trace_id", "feedback"].rows(), reader.assessments().height) == (
        [("kept", None)],
        0,
    )
    assert lab.store.files.media(reader.get_trace("kept").root.inputs) == shared


def test_purge_by_age_and_never_by_accident(lab):
    lab.store.add_spans([make_span("old", at=-(10**10))])
    with lab.record(), al.span("new"):
        pass
    with pytest.raises(al.InputError, match="Say what to purge"):
        lab.purge()
    assert lab.purge(older_than=timedelta(days=1)) == 1
    assert lab.traces()["name"].to_list() == ["new"]


def answer(question, agent_config):
    return "No idea"


@pytest.fixture
def copied(lab):
    """Two old traces that became test cases and were evaluated. The first is also an agent's example."""
    questions = {"gone": "Where is my private-parcel?", "kept": "What is a disk?", "plain": "Hello"}
    lab.store.add_spans([make_span(name, at=-(10**10), inputs=text) for name, text in questions.items()])
    for name in ("gone", "kept"):
        lab.reject(name, "Wrong", expected="No idea" if name == "kept" else "At the private-depot")
    agent = lab.agent("helper", answer, instructions="Answer.")
    lab.evaluate(agent, lab.dataset("regression"), [al.scorers.exact()], version="v1")
    example = Example(question=questions["gone"], answer="At the private-depot", trace_id="gone")
    agent.update(agent.config.replace(examples=[example], style="Be brief."))
    return agent


def test_a_purge_erases_the_cases_examples_and_results_made_from_a_trace(lab, copied):
    assert lab.purge("trace_id = 'gone'") == 2  # itself, and the evaluation's trace of its case
    assert b"private-" not in bytes_on_disk(lab)
    assert lab.dataset("regression").frame["question"].to_list() == ["What is a disk?"]
    assert lab.datasets()["cases"].to_list() == [1]
    assert lab.runs().select("cases", "pass_rate").rows() == [(1, 1.0)]
    assert (copied.config.examples, copied.config.style) == ((), "Be brief.")


def test_a_purge_erases_the_cases_in_a_discarded_preview(lab):
    lab.store.add_spans([make_span(name, inputs=f"Is {name}-parcel here?", outputs="Yes") for name in "abc"])
    tuning = lab.tune(lab.agent("helper", answer))
    tuning.draft.load(tuning.pairs.from_traces(["a", "b", "c"]))
    tuning.draft.discard()
    lab.purge("trace_id = 'a'")
    assert b"a-parcel" not in bytes_on_disk(lab)


def test_a_purge_erases_the_cases_that_a_deleted_run_left(lab):
    lab.store.add_spans([make_span("gone", inputs="Where is my private-parcel?")])
    run = lab.evaluate(lambda question: "No idea", [al.Case.from_trace(lab.get_trace("gone"))])
    lab.delete_runs(run)
    lab.purge("true")
    assert b"private-" not in bytes_on_disk(lab)


def test_a_purge_by_age_keeps_and_names_the_traces_that_cases_were_made_from(lab, copied):
    with pytest.warns(al.AgentlabWarning, match="Kept 2 of the old traces.*: gone, kept"):
        assert lab.purge("run_id is null", older_than=timedelta(days=1)) == 1
    assert (lab.dataset("regression").frame.height, len(copied.config.examples)) == (2, 1)
