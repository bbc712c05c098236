import pytest

import agentlab as al
from agentlab.evaluation import workdir
from tests.support.spans import bytes_on_disk

KEY = "sk-" + "a1B2" * 12


@al.trace(kind="tool")
def send(to):
    return "sent"


def writer(question):
    (workdir() / "note.txt").write_text(f"{question} {KEY}")
    (workdir() / "note.csv").write_text(f"收件人,{question}", encoding="gb18030")
    return "Done."


@pytest.mark.parametrize("privacy", [al.Privacy(), al.Privacy(hashes_only=True)])
def test_a_private_lab_keeps_no_unnamed_case_or_produced_file_in_the_clear(tmp_path, privacy):
    def names_her(files):
        return b"ana@example.com" in files["note.txt"] and b"ana@example.com" in files["note.csv"]

    with al.Lab(tmp_path / "private", privacy=privacy) as lab:
        run = lab.evaluate(writer, ["Write to ana@example.com"], names_her)
        assert run.results["passed"].to_list() == [True]
        assert "masked" in run.rescore(names_her).scores["error"][0]
        lab.confirm_cause(run.results["trace_id"][0], "model", note="Ask Okonkwo")
    assert b"ana@example" not in bytes_on_disk(lab)
    assert (b"Okonkwo" in bytes_on_disk(lab)) is not privacy.hashes_only


def test_a_key_in_a_produced_file_is_masked_in_any_lab(lab):
    run = lab.evaluate(writer, ["Key:"])
    assert run.files(run.results["case_id"][0]) == {
        "note.txt": b"Key: [REDACTED]",
        "note.csv": "收件人,Key:".encode("gb18030"),
    }


def test_cases_that_were_not_stored_are_retried_from_memory_or_asked_for(tmp_path):
    replies = iter([None, "fine"])

    def agent(question):
        return next(replies).upper()

    with al.Lab(tmp_path / "private", privacy=al.Privacy()) as lab:
        run = lab.evaluate(agent, ["Hello"])
        with pytest.raises(al.InputError, match="were not stored"):
            lab.get_run(run.run_id).retry(agent)
        assert run.retry().results["answer"].to_list() == ["FINE"]


def test_masking_neither_merges_groups_nor_makes_a_wrong_argument_right(tmp_path):
    cases = [
        {
            "question": name,
            "group": f"{name}@example.com",
            "tool_arguments": {"send": {"to": "a@example.com"}},
        }
        for name in ("ana", "bo")
    ]
    scorer = al.scorers.tool_arguments()
    with al.Lab(tmp_path / "private", privacy=al.Privacy()) as lab:
        run = lab.evaluate(lambda question: send("wrong@example.com"), cases, scorer)
        assert (run.results["passed"].to_list(), run.results["cluster"].n_unique()) == ([False, False], 2)
        assert run.rescore(scorer).results["passed"].to_list() == [None, None]


def test_a_hash_is_never_scored_as_if_it_were_the_answer(lab):
    with lab.record(privacy=al.Privacy(hashes_only=True)):
        al.trace(lambda question: send(question), kind="agent")("ana")
    scorers = [
        al.scorers.contains("sent"),
        al.scorers.tool_arguments({"send": {"to": "ana"}}),
        al.scorers.tools_required("send"),
    ]
    assert lab.evaluate_traces(None, scorers).summary.select("mean", "errors").rows() == [
        (None, 1),
        (None, 1),
        (1, 0),
    ]
    assert lab.dataset("d", []).candidates().is_empty()
    assert (
        lab.evaluate(lambda question: "sha256:" + "0" * 64, ["Hash it"], scorers[0]).totals["pass_rate"] == 0
    )


def test_a_purge_leaves_no_old_totals_and_no_way_past_the_gate(lab, cases, exact):
    run = lab.evaluate(lambda question: question.replace("d", "?").upper(), cases, exact, version="v1")
    lab.purge("response = '?'")
    assert lab.runs().select("cases", "pass_rate", "scores").row(0) == (3, 1, {"exact": 1})
    for checked in (run.refresh(), run.rescore(exact)):
        with pytest.raises(al.GateError, match="3 of 4 results; the rest were purged"):
            lab.gate(checked)


def test_a_purged_case_leaves_the_counts_of_its_dataset_and_runs(lab, cases, exact):
    with lab.record(user_id="ana"):
        al.trace(lambda question: "?", kind="agent")("secret")
    cases.confirm({lab.traces()["trace_id"][0]: "Told"})
    assert lab.evaluate(str.upper, cases, exact, version="v1").totals["pass_rate"] == 0.8
    lab.purge("user_id = 'ana'")
    assert (len(lab.dataset("letters")), lab.runs()["pass_rate"][0]) == (4, 1)
    assert lab.gate("v1")
