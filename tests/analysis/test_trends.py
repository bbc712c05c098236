from datetime import UTC, date, datetime, timedelta

import pytest

import agentlab as al
from agentlab import stats
from tests.support.runs import add_traffic, load


def test_traffic_by_day(lab):
    add_traffic(lab)
    trends = lab.trends("day")
    first, second = trends.frame.to_dicts()
    assert (first["day"], first["n"], first["p50_ms"], first["total_cost"]) == (
        datetime(2026, 3, 2, tzinfo=UTC),
        10,
        550,
        5,
    )
    assert (second["errors"], second["p50_ms"], second["total_cost"]) == (2, 650, None)
    assert (second["error_rate"], second["error_low"], second["error_high"]) == pytest.approx(
        stats.wilson(2, 10)[:3]
    )
    assert trends.scores.select("source", "mean", "n").rows() == [
        ("scores", 0.9, 10),
        ("scores", 0.9, 10),
        ("feedback", 0, 1),
    ]
    assert "2026-03-03" in repr(trends)
    assert trends.causes().groups["n"].to_list() == [2, 2]


def test_versions_come_in_order_of_time_and_tags_group_too(lab):
    add_traffic(lab)
    assert lab.trends().frame["version"].to_list() == ["v9", "v10"]
    assert lab.trends("tags.tenant", where="version = 'v9'").frame.select("tags.tenant", "n").rows() == [
        ("a", 5),
        ("b", 5),
    ]
    assert lab.trends("name").scores["trace_name"][0] == "chat"
    with pytest.raises(al.InputError, match=r"tags\.tenant"):
        lab.trends("tenant")


def test_a_period_includes_its_start_and_not_its_end(lab):
    add_traffic(lab)
    assert lab.trends(since="2026-03-03").frame["version"].to_list() == ["v10"]
    assert lab.trends(until=date(2026, 3, 3)).frame["version"].to_list() == ["v9"]
    assert lab.trends(since="2026-03-03T08:00+08:00").frame["n"].item() == 10
    with pytest.raises(al.InputError, match="not a time"):
        lab.trends(since="03/02/2026")


def test_trials_and_crashes_count_as_they_do_in_the_run(lab):
    run = load(lab, "v1", "110x", "110x", "110x")
    assert lab.trends().scores.select("mean", "low", "high").row(0) == pytest.approx(
        run.summary.select("mean", "low", "high").row(0)
    )


def test_an_empty_period_says_so(lab, tmp_path):
    assert repr(lab.trends("day", since=timedelta(days=1))) == "No traces match"
    load(lab, "v1", "1")
    with pytest.raises(al.InputError, match="No trace matches"):
        lab.report(tmp_path / "week.html")


def test_a_scorers_errors_are_counted_even_if_it_never_worked(lab):
    add_traffic(lab)
    trace_id = lab.traces()["trace_id"][0]
    lab.store.assessments.add([al.Assessment(trace_id=trace_id, name="safety", source="judge", error="away")])
    assert lab.trends().scores.filter(name="safety").select("version", "mean", "n", "errors").rows() == [
        ("v10", None, 0, 1)
    ]
    assert "safety failed to score 1 trace" in repr(lab.trends())
