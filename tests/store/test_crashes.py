import shutil
from pathlib import Path

import pytest

import agentlab as al
from agentlab.store import handle, upkeep
from agentlab.store.catalog import Catalog
from tests.support.crashes import echo, survive
from tests.support.spans import make_span, make_traces


def test_nothing_acknowledged_is_lost_or_doubled_when_processes_are_killed(tmp_path):
    assert all(survive(tmp_path, kills=20).values())


def left_by_a_kill(lab, work):
    """Do the work, and return a copy of the folder as it stood between each two changes to the disk."""
    copies = {}

    def copying(step):
        def run(*arguments, **options):
            files = (path for path in sorted(lab.path.rglob("*")) if path.is_file())
            state = tuple((path.name, hash(path.read_bytes())) for path in files)
            if state not in copies:
                copies[state] = shutil.copytree(lab.path, lab.path.with_name(f"killed-{len(copies)}"))
            return step(*arguments, **options)

        return run

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in ((Catalog, "run"), (Path, "replace"), (Path, "unlink")):
            patch.setattr(owner, name, copying(getattr(owner, name)))
        work()
    return list(copies.values())


def contents(lab):
    spans = lab.spans().select("trace_id", "span_id").rows()
    assert len(spans) == lab.traces()["span_count"].sum()
    return sorted(spans), lab.assessments().height


LATE = [make_span("t0", "late", "root"), *make_traces(2, first=10)]
CHANGES = {
    "roll": lambda lab: lab.store.add_spans(LATE),
    "load": lambda lab: lab.store.add_spans(LATE, bulk=True),
    "purge": lambda lab: lab.purge("trace_id = 't0'"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_kill_at_any_step_of_a_change_and_its_merge_leaves_all_of_it_or_none(lab, monkeypatch, change):
    monkeypatch.setattr(handle, "_SEGMENT_SPANS", 1)
    for first in (0, 2):
        lab.store.add_spans(make_traces(2, first), bulk=True)
    lab.add_feedback("t0", "ok", True)
    monkeypatch.setattr(handle, "ROLL_BYTES", 1)
    monkeypatch.setattr(upkeep, "MERGE_AT", 2)
    before = contents(lab)
    folders = left_by_a_kill(lab, lambda: CHANGES[change](lab))
    after = contents(lab)
    assert len(list((lab.path / "segments").iterdir())) == 2  # merged into one
    assert any(list(folder.glob("segments/*.tmp")) for folder in folders)
    for folder in folders:
        with al.Lab(folder) as survivor:
            assert contents(survivor) in (before, after)
            CHANGES[change](survivor)
            assert contents(survivor) == after != before


def test_a_kill_at_any_step_of_an_update_leaves_all_of_it_or_none(lab):
    def tuning_of(lab):
        return lab.tune(lab.agent("tuned", echo), [{"question": q, "expected": q} for q in "abc"])

    def state(lab):
        config = lab.agent("tuned", echo).config
        return len(config.guidelines), len(config.examples), lab.datasets().select("name", "cases").rows()

    tuning = tuning_of(lab)
    tuning.review(tuning.recommend()["trace_id"][0], "bad", reason="Too short", expected="A colour")
    tuning.add_guideline("Say more.")
    before = state(lab)
    folders = left_by_a_kill(lab, lambda: tuning.apply(check=False))
    after = state(lab)
    for folder in folders:
        with al.Lab(folder) as survivor:
            if state(survivor) != after:
                assert state(survivor) == before
                tuning_of(survivor).apply(check=False)
            assert state(survivor) == after != before
