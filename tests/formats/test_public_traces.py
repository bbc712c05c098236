"""Files that real frameworks and tools wrote."""

import json

import pytest

import agentlab as al
from tests.support.wire import contents, only_trace

READABLE = {
    "mlflow-clear/tr-f08*": ("How many years older is Python", "Python is 4 years older"),
    "langfuse-ui/agno*": ("What is currently trending", "To find out what's currently"),
    "langfuse-ui/beeai*": ("I'm planning a trip", "Barcelona is a vibrant city"),
    "langfuse-ui/crewai*": ("\nCurrent Task: Define the HTML", "```html"),
    "langfuse-ui/google-adk*": ("hi", "Hello Langfuse"),
    "langfuse-ui/koog*": ("Greet and say goodbye", "Hello my darling Bob!"),
    "langfuse-ui/langgraph*": ("Search the web", "The search for"),
    "langfuse-ui/microsoft*": ("What's the weather in Tokyo?", "Current conditions in Tokyo"),
    "langfuse-ui/pydantic*": ("programming", "Why do programmers hate nature?"),
    "langfuse-ui/vercel*": ("What is the weather like", 'getWeather({"location"'),
    "langfuse-sdk/4c3*": ("What percentage of Japan's", "Tokyo alone accounts"),
    "langfuse-sdk/4de*": ("Rank all available cities", "I calculated the population"),
    "langfuse-scores": ("what's your name", "I’m the Langfuse Support Assistant"),
    "otlp-batches": ("what was meta's revenue", "Meta Platforms Inc.'s revenue"),
    "otlp-tempo": ("list all helm releases", "There are two Helm releases"),
}


def totals(lab):
    frame = lab.traces().rename({"span_count": "spans"})
    sums = frame.select("spans", "error_spans", "input_tokens", "output_tokens").sum().row(0, named=True)
    return {"traces": frame.height, **sums}


def test_every_file_gives_its_totals_and_survives_export(public_data, tmp_path, subtests):
    for number, (name, expected) in enumerate(
        json.loads((public_data / "traces/expected.json").read_text()).items()
    ):
        with subtests.test(name), al.Lab(tmp_path / str(number)) as lab:
            lab.load(public_data / "traces" / name)
            assert expected.items() <= totals(lab).items()
            assert not any(text.startswith(("{", "[")) for text in lab.traces()["request"].drop_nulls())
            for file, kind in (
                ("m.jsonl", "mlflow"),
                ("o.jsonl", "otlp"),
                ("o.pb", None),
                ("p.parquet", None),
            ):
                with al.Lab(tmp_path / f"{number}-{file}") as reloaded:
                    reloaded.load(lab.export(tmp_path / file, format=kind))
                    assert contents(reloaded) == contents(lab)


@pytest.mark.parametrize("pattern", READABLE)
def test_requests_and_responses_are_readable(lab, public_data, pattern):
    lab.load(public_data / "traces" / pattern)
    request, response = READABLE[pattern]
    assert only_trace(lab).request.startswith(request)
    assert only_trace(lab).response.startswith(response)


@pytest.mark.parametrize("pattern", ["mlflow_traces.jsonl", "phoenix_*"])
def test_labels_written_by_the_peers(lab, public_data, pattern):
    lab.load(public_data / "traces/peer-written" / pattern)
    assert dict(lab.assessments().group_by("type").len().rows()) == {"feedback": 8, "expectation": 4}
    assert (lab.sessions().height, lab.traces(search="退款进度").height) == (3, 1)
    assert lab.traces("feedback.correct = false and scores.relevance = 0.5").height == 1


def test_a_benchmark_s_conversations(lab, public_data):
    assert lab.load(public_data / "runs/tau-airline/gpt-4o-airline.json").traces == 200
    kinds = dict(lab.sql("select kind, count(outputs) from spans group by 1").rows())
    assert (kinds["llm"], kinds["tool"]) == (2454, 1164)
