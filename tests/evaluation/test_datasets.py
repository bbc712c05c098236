from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl
import pytest

import agentlab as al
from tests.support.endpoint import Endpoint

PAIRS = [("How much?", "007"), ("云盘怎么扩容？", "一\n二")]
RICH = {
    "question": "And for d-2?",
    "expected": "=12",
    "intent": "price",
    "tags": {"region": "eu"},
    "facts": ["12 a month", "per disk, net"],
    "required_tools": ["disk", "price"],
    "tool_arguments": {"price": {"gib": 100}},
    "history": [{"role": "user", "content": "d-1?"}, {"role": "assistant", "content": "10"}],
    "faults": [{"tool": "price", "error": "timed out", "times": 1}],
    "group": "pricing",
    "Owner": "ana",
}


def pairs(dataset):
    return dataset.frame.select("question", "expected").rows()


@pytest.mark.parametrize(
    "header", ["问题,预期答案", "问,答", "Question,Answer", "INPUT,Ground Truth", "*问题（必填）,预期答案："]
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030"])
def test_the_usual_headers_give_the_same_cases_as_typed_rows(lab, tmp_path, header, encoding):
    path = tmp_path / "cases.csv"
    path.write_bytes(f'{header}\r\nHow much?,007\r\n云盘怎么扩容？,"一\r\n二"\r\n'.encode(encoding))
    assert lab.dataset("file", path).cases == lab.dataset("typed", PAIRS).cases


def test_other_headers_are_named_and_can_be_settled(lab):
    data = b"Frage;Antwort\nWie viel?;7\n"
    with pytest.raises(al.InputError, match=r"\['Frage', 'Antwort'\].*question="):
        lab.dataset("de", data)
    with pytest.warns(al.AgentlabWarning, match="no column of expected answers"):
        lab.dataset("de", data, question="Frage")
    assert pairs(lab.dataset("de", data, question="Frage", expected="antwort")) == [("Wie viel?", "7")]


def test_expected_wins_over_an_old_answer_which_stays_a_column(lab):
    [case] = lab.dataset("d", [{"question": "q", "answer": "old", "expected": "new"}])
    assert (case.expected, case["answer"]) == ("new", "old")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (b"question,answer\na,1\n,2\n", "row 3: the expected answer '2' has no question"),
        (b"question,answer\n", "no cases"),
        ([{"question": "q", "faults": "price"}], "row 1: `faults` is 'price'"),
        ([{"question": "q", "history": [{"content": "x"}]}], "has no role"),
        ([{"case_id": 1, "question": "a"}, {"case_id": 1, "question": "b"}], "'1' is given to both"),
        ("missing.xlsx", "no file 'missing.xlsx'"),
        pytest.param("a,b " * 300, "There is no file", id="text"),
    ],
)
def test_bad_rows_are_refused_and_nothing_is_kept(lab, rows, cause):
    with pytest.raises(al.InputError, match=cause):
        lab.dataset("d", rows)
    assert lab.datasets().is_empty()


def test_missing_and_odd_values_can_be_stored_and_opened(lab):
    frame = pd.DataFrame({"question": ["a", "b"], "expected": [4, None], "weight": [float("inf"), None]})
    lab.dataset("d", frame).add({"question": "ok\ud83d", "order": 2**70})
    opened = lab.dataset("d")
    assert pairs(opened) == [("a", "4"), ("b", None), ("ok\ufffd", None)]
    assert opened.frame["order"][2] == str(2**70)


def test_identical_rows_are_one_case_and_other_answers_are_alternatives(lab):
    with pytest.warns(al.AgentlabWarning, match="more than one expected answer: 1"):
        dataset = lab.dataset("d", [("a", "1"), ("a", "1"), ("a", "one"), ("b", "2")])
    assert (len(dataset), dataset.frame.height, dataset.alternatives.height) == (2, 3, 2)
    run = lab.evaluate(lambda question: "one", dataset, al.scorers.exact())
    assert run.results["exact"].to_list() == [True, False]


def test_earlier_turns_and_faults_are_part_of_a_cases_identity(lab):
    rows = [{"question": "q"}, *({"question": "q", key: RICH[key]} for key in ("history", "faults"))]
    assert len(lab.dataset("d", rows)) == 3
    assert al.Case(question="Cafe\u0301\xa0? ").case_id == al.Case(question="Café ?", expected="x").case_id


def test_running_a_cell_again_keeps_later_edits(lab):
    first = lab.dataset("d", [("a", "1"), ("b", "2"), ("c", "3")])
    ids = first.frame["case_id"].to_list()
    lab.dataset("d").add([("new", "4"), ("c", "three")]).remove(ids[1])

    again = lab.dataset("d", [("a", "1"), ("b", "2"), ("c", "3")])
    assert (again.version, pairs(again)) == (3, [("a", "1"), ("c", "three"), ("new", "4")])

    changed = lab.dataset("d", [("a", "one"), ("b", "2"), ("c", "3"), ("e", "5")])
    assert (changed.version, pairs(changed)) == (4, [("a", "one"), ("c", "three"), ("e", "5"), ("new", "4")])
    assert changed.frame["case_id"][0] == ids[0]
    assert pairs(first) == pairs(changed.at(1)) == [("a", "1"), ("b", "2"), ("c", "3")]
    assert pairs(lab.dataset("d", [("e", "5")])) == [("e", "5"), ("c", "three"), ("new", "4")]


def test_a_file_counts_by_its_content_and_how_it_is_read(lab, tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("question,expected,old\na,1,0\n")
    lab.dataset("d", path).add([("b", "2")])
    assert lab.dataset("d", path).version == 2
    path.write_text("question;expected;old\na;1;0\n")
    assert lab.dataset("d", path).version == 2
    assert pairs(lab.dataset("d", path, expected="old")) == [("a", "0"), ("b", "2")]
    path.write_text("question;expected;old\na;1;9\n")
    assert pairs(lab.dataset("d", path, expected="old")) == [("a", "9"), ("b", "2")]


def test_restoring_and_replacing_make_versions_and_a_repeat_makes_none(lab):
    dataset = lab.dataset("d", [{"case_id": "k-1", "question": "a", "expected": "1"}])
    dataset.replace([("a", "one"), ("b", "2")]).add([("b", "2")])
    assert (dataset.version, dataset["k-1"].expected) == (2, "one")
    assert pairs(dataset.restore(1)) == [("a", "1")]
    assert dataset.versions.select("version", "cases").rows() == [(1, 1), (2, 2), (3, 1)]
    with pytest.raises(al.NotFoundError, match="versions 1 to 3"):
        dataset.at(9)


def test_additions_at_the_same_time_are_all_kept(lab, cases):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: lab.dataset("letters").add([f"extra {n}"]), range(8)))
    assert (len(cases.at()), cases.at().version) == (12, 9)


@pytest.mark.parametrize("name", ["cases.xlsx", "cases.csv"])
def test_an_export_reads_back_as_the_same_cases(lab, tmp_path, name):
    dataset = lab.dataset("d", [RICH, {"case_id": "007", "question": "plain"}])
    assert lab.dataset("file", dataset.export(tmp_path / name)).cases == dataset.cases
    assert lab.dataset("frame", dataset.frame).cases == dataset.cases
    assert lab.dataset("pandas", dataset.frame.to_pandas()).cases == dataset.cases


def test_the_template_can_be_filled_in(lab, tmp_path):
    path = al.Dataset.template(tmp_path / "template.csv")
    with path.open("a", encoding="utf-8") as file:
        file.write('Price?,12,price,,,"a\nb","disk, price",\n')
    [case] = lab.dataset("d", path)
    assert (case.tags, case.facts, case.required_tools) == (
        {"intent": "price"},
        ["a", "b"],
        ["disk", "price"],
    )


def test_coverage_shows_the_gaps(lab):
    rows = [("price", "ask"), ("price", "ask"), ("resize", "act")]
    dataset = lab.dataset(
        "d", [{"question": str(n), "intent": i, "skill": s} for n, (i, s) in enumerate(rows)]
    )
    assert dataset.coverage().rows() == [
        ("price", "act", None, 0),
        ("price", "ask", None, 2),
        ("resize", "act", None, 1),
        ("resize", "ask", None, 0),
    ]
    assert len(dataset.filter("intent = 'price'")) == 2


def test_paraphrases_keep_their_group_and_drift_is_dropped(lab):
    dataset = lab.dataset("d", [("Price of 100 GiB?", "12")])
    [original] = dataset
    wordings = ["What do 100 GiB cost?", "price of 100 gib", "What do 200 GiB cost?", "100 GiB 多少钱？"]
    with Endpoint({"paraphrases": wordings}) as endpoint:
        drafts = dataset.paraphrase(endpoint.model(), n=4)
    assert drafts.select("question", "expected", "group").rows() == [(wordings[0], "12", original.case_id)]
    assert len(dataset) == 1
    assert [case.cluster for case in dataset.add(drafts)] == [original.case_id] * 2


def test_production_traces_become_masked_cases_once_confirmed(lab):
    agent = al.trace(lambda question: f"About: {question}", kind="agent")
    dataset = lab.dataset("d", [("How do I delete a disk?", "You cannot")])
    with lab.record():
        for question in (
            "Mail the bill to a@x.com",
            "mail the bill to b@y.org",
            "How do I delete a disk",
            "扩容",
        ):
            agent(question)

    found = dataset.candidates()
    assert found.select("question", "similar").rows() == [("mail the bill to [EMAIL]", 2), ("扩容", 1)]
    with pytest.raises(al.InputError, match="fill in `expected`"):
        dataset.confirm(found)
    dataset.confirm(found.with_columns(expected=pl.Series(["Sent to b@y.org", None])))
    assert pairs(dataset)[1:] == [("mail the bill to [EMAIL]", "Sent to [EMAIL]")]
    assert dataset.cases[1].trace_id == found["trace_id"][0]
    assert dataset.candidates()["question"].to_list() == ["扩容"]


def test_traces_give_their_expectation_and_never_their_response(lab):
    with lab.record():
        for question in "ab":
            al.trace(lambda question: question.upper())(question)
    lab.add_expectation(lab.traces("request = 'a'")["trace_id"][0], "answer", "first")
    assert sorted(pairs(lab.dataset("d", lab.traces()))) == [("a", "first"), ("b", None)]


@pytest.mark.filterwarnings("ignore::agentlab.AgentlabWarning")
def test_public_sheets_load_whole(lab, public_data):
    assert lab.dataset("a", public_data / "sheets/docugami/qna_data.csv").frame["expected"].count() == 195
    assert lab.dataset("b", public_data / "sheets/bisheng/dataset.csv").frame.shape == (1, 3)


def test_a_frame_of_traces_gives_its_earlier_turns(lab):
    turns = [{"role": "user", "content": "Delete d-1"}, {"role": "assistant", "content": "Sure?"}]
    with lab.record():
        al.trace(lambda question, history: "Done.", kind="agent")("Yes", turns)
    [case] = lab.dataset("d", lab.traces())
    assert (case.question, case.history) == ("Yes", turns)


def test_a_question_that_a_person_reworded_is_confirmed_as_reworded(lab):
    with lab.record():
        al.trace(lambda question: "Soon.", kind="agent")("Where is Okonkwo's order?")
    cases = lab.dataset("d", [])
    sheet = cases.candidates().with_columns(question=pl.lit("Where is my order?"), expected=pl.lit("Soon."))
    assert cases.confirm(sheet).frame["question"].to_list() == ["Where is my order?"]


@pytest.mark.parametrize("others", ["four", '["four"]'])
def test_a_traces_alternatives_count_as_right(lab, others):
    with lab.record():
        al.trace(lambda question: "four", kind="agent")("2 + 2")
    trace_id = lab.traces()["trace_id"][0]
    lab.add_expectation(trace_id, "answer", 4)
    lab.add_expectation(trace_id, "alternatives", others)
    lab.add_expectation(trace_id, "expected_facts", others)
    assert lab.evaluate_traces(None, [al.scorers.exact(), al.scorers.contains()]).results[
        "passed"
    ].to_list() == [True]
    assert lab.dataset("d", lab.traces()).cases[0].answers == ["4", "four"]
