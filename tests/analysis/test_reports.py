import pytest

import agentlab as al
from tests.support.runs import add_traffic, load

CASES = [{"question": f"q{at}", "intent": "ab"[at % 2]} for at in range(6)]


def page_text(path):
    return path.read_text(encoding="utf-8").partition("<main")[2].partition("</main>")[0]


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


@pytest.fixture
def diff(lab):
    def agent(question):
        with al.span("chat", kind="llm") as span:
            span.set_usage(model="gpt-4o", input_tokens=100, output_tokens=5)
        return question

    @al.scorer(range=(0, 100), pass_mark=50)
    def grade(answer):
        return 20.0 * int(answer[1])

    def length(answer) -> int:
        return len(answer)

    def tone() -> str:
        return "polite"

    agents = {"v1": agent, "v2": lambda question: agent("q0")}
    return lab.compare(
        *(
            lab.evaluate(one, CASES, [grade, length, tone], version=tag, trials=2)
            for tag, one in agents.items()
        )
    )


def test_a_comparison_leads_with_the_verdict(diff, tmp_path):
    text = page_text(diff.report(tmp_path / "new" / "diff.html"))
    assert in_order(
        text, "It is unclear", "Cost per case", "data-figure", "by intent", "They part", "What was pinned"
    )


@pytest.mark.parametrize("what", ["scores", "changes", "cases", "latency", "tokens", "cost", "reliability"])
def test_each_figure_stands_alone_with_no_share_button(diff, what):
    figure = diff.plot(what)
    assert figure.data
    assert figure.layout.modebar.remove == ("sendChartToCloud",)


def test_figures_draw_the_tables_numbers_on_their_own_scales(diff):
    drawn = {(trace.name, trace.xaxis, trace.x[0]) for trace in diff.plot().data}
    assert {("v1", "x", 0.5), ("v2", "x", 0), ("v1", "x2", 50), ("v1", "x3", 2)} <= drawn
    assert diff.plot(by="intent").layout.yaxis.ticktext == ("a", "b")
    with pytest.raises(al.InputError, match="give one of"):
        diff.plot("pie")


def test_a_run_report(lab, diff, tmp_path):
    text = page_text(diff.baseline.report(tmp_path / "run.html"))
    assert in_order(
        text, "v1 passes 50% of 6 cases", "pass^k", "Why it fails", "Failed cases", "What was pinned"
    )
    unscored = lab.evaluate(str.upper, CASES, version="bare")
    assert "No scorer passed or failed them" in page_text(unscored.report(tmp_path / "bare.html"))
    assert "No verdict" in page_text(lab.compare(diff.baseline, unscored).report(tmp_path / "none.html"))


def test_a_period_report_leaves_out_evaluations(lab, tmp_path):
    add_traffic(lab)
    load(lab, "v1", "xxx")
    text = page_text(lab.report(tmp_path / "week.html", since="2026-03-01"))
    assert in_order(
        text, "10% of 20 traces ended in an error", "helpful (people)", "A service refused", "from 2026-03-01"
    )
    assert "3 of these traces come from evaluations" in repr(lab.trends())


def test_a_report_never_overwrites_another_kind_of_file(diff, tmp_path):
    with pytest.raises(al.InputError, match=r"end the name in \.html"):
        diff.report(tmp_path / "cases.xlsx")


def test_a_period_report_says_when_errors_rose(lab, tmp_path):
    lab.store.add_spans(
        [
            al.Span(
                trace_id=str(at),
                span_id="1",
                name="chat",
                start_ns=at * 10**9,
                state="ERROR" if at >= 30 else "OK",
            )
            for at in range(40)
        ]
    )
    assert "rose from 0% in the earlier half of the traces to 50%" in page_text(
        lab.report(tmp_path / "week.html")
    )
