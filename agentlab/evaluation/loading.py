"""Runs that were made elsewhere."""

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentlab import tables
from agentlab.errors import InputError
from agentlab.evaluation import ledger
from agentlab.evaluation.case import Case, as_text
from agentlab.evaluation.pins import cases_digest, check_label, environment_of
from agentlab.evaluation.policy import Policy
from agentlab.evaluation.results import Result, RunInfo, number_trials
from agentlab.evaluation.run import Run, conclude
from agentlab.evaluation.score import Kind, Metric, Score, verdict_of
from agentlab.evaluation.scoring import RESERVED, Scorer
from agentlab.fingerprint import digest
from agentlab.formats import jsonstream
from agentlab.formats.chat import chat_spans
from agentlab.progress import progress
from agentlab.records.payload import parse_json, to_json
from agentlab.records.span import Span
from agentlab.records.trace import Trace
from agentlab.store import Store

_MISSING = object()
_SPANS_PER_WRITE = 40_000


def load_run(
    store: Store,
    source: Any,
    columns: Mapping[str, str | None],
    *,
    scores: Sequence[str] | Mapping[str, Mapping[str, Any]],
    tags: Sequence[str],
    version: str | None,
    name: str | None,
    dataset: str | None,
    environment: str | Mapping[str, Any] | None,
    policy: Policy | None,
) -> Run:
    """`columns` says where in a row each part of a result is, by the argument names of `lab.load_run`."""
    store.check_writable()
    scores, tags = ([given] if isinstance(given, str) else given for given in (scores, tags))  # type: ignore[assignment]
    label, places, rows = _read(source, [path for path in columns.values() if path])
    paths = _paths(label, rows, columns, [*scores, *tags])
    options = scores if isinstance(scores, Mapping) else {}
    graded = [_scores(path, [_pick(row, path) for row in rows], options.get(path, {})) for path in scores]
    is_file = isinstance(source, str | os.PathLike)
    info = RunInfo(
        name=check_label("name", name) or (Path(source).stem if is_file else version or "loaded"),
        version=check_label("version", version),
        origin="loaded",
        dataset=dataset,
        total=len(rows),
        metrics=[metric for metric, _ in graded],
        policy=policy or Policy(),
        environment=environment_of(environment),
    )
    info.policy.check(info.metrics)
    # The same rows read in the same way are the same run, so that running a cell again adds nothing.
    content = hashlib.sha256(
        to_json([paths, tags, name, version, dataset, info.metrics, info.policy, info.environment]).encode()
    )
    for row in rows:
        content.update(to_json(row).encode())
    info.run_id = content.hexdigest()[:32]
    if (held := ledger.runs_table(store).get(info.run_id)) and held.state == "finished":
        return Run(store, held)

    results: list[Result] = []
    spans: list[Span] = []
    with progress("Loading", total=len(rows), unit="row") as bar:
        for index, row in enumerate(rows):
            try:
                result, found = _result(info, index, row, paths, tags)
            except InputError as error:
                raise InputError(f"{label}, {places[index]}: {error}") from None
            given = ((metric, values[index]) for metric, values in graded)
            result.scores = {m.name: score for m, score in given if _stands(m, score, result)}
            results.append(result)
            spans += found
            bar.update()
    info.trials = number_trials(results)
    # A simulated user words the same case differently each time.
    info.cases_digest = cases_digest(replace(result.case, question="") for result in results)

    # Nothing is stored until every row has been read: a run that lacks rows would give wrong figures.
    for at in range(0, len(spans), _SPANS_PER_WRITE):
        store.add_spans(spans[at : at + _SPANS_PER_WRITE], bulk=True)
    run = Run(store, info)
    with store.transaction():
        ledger.runs_table(store).put(info.run_id, info)
        ledger.write(store, info, [ledger.Update(result, scored=result.scores) for result in results])
    conclude(run)
    return run


def _stands(metric: Metric, score: Score, result: Result) -> bool:
    """A crash fails its pass/fail scorers, whatever the file says, and needs no other score."""
    return result.error is None or not (score.error or metric.passes(score.value))


def _read(source: Any, headers: list[str]) -> tuple[str, list[str], list[Any]]:
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path and path.is_file() and path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        label, places, rows = path.name, [], []
        with path.open("rb") as file:
            for record in jsonstream.records(file):
                try:
                    rows.append(jsonstream.value(record))
                except InputError as error:
                    raise InputError(f"{label}, {record.position}: {error}.") from None
                places.append(record.position)
    else:
        table = tables.read(source, headers=headers or tables.QUESTION_HEADERS)
        label, places = table.name, [f"row {line}" for line in table.lines]
        blank = dict.fromkeys(table.columns)
        rows = [blank | row for row in table.rows]
    if not rows:
        raise InputError(f"{label} has no rows.")
    return label, places, rows


def _pick(row: Any, path: str | None, default: Any = None) -> Any:
    """The value under a column's name, or at a dotted path such as `info.error`."""
    if isinstance(row, str):
        row = parse_json(row)
    if path is None or not isinstance(row, Mapping):
        return default
    if path in row:
        return row[path]
    head, dot, rest = path.partition(".")
    return _pick(row.get(head), rest, default) if dot else default


def _paths(
    label: str, rows: list[Any], given: Mapping[str, str | None], others: list[str]
) -> dict[str, str | None]:
    held = list(dict.fromkeys(key for row in rows[:100] if isinstance(row, Mapping) for key in row))
    paths = dict(given)
    if not paths["messages"]:
        paths["question"] = paths["question"] or tables.find_column(held, tables.QUESTION_HEADERS)
        paths["answer"] = paths["answer"] or tables.find_column(
            held, ("answer", "response", "output", "回答")
        )
        if not (paths["question"] or paths["case"]):
            raise InputError(
                f"Say which of {held} holds the `messages=`, or the `question=` and the `answer=`; and "
                "which hold the `scores=` and the id of the `case=`."
            )
    for role in ("case", "trial", "expected"):
        usual = {"case": "case_id"}.get(role, role)
        paths[role] = paths[role] or (usual if usual in held else None)
    crashes = _crashes(rows, paths["messages"] or paths["answer"])
    paths["error"] = paths["error"] or crashes
    # Where nothing crashed, no row need have the error's key.
    for path in [*(path for role, path in paths.items() if path and (role != "error" or crashes)), *others]:
        if all(_pick(row, path, _MISSING) is _MISSING for row in rows):
            raise InputError(f"No row of {label} has {path!r}; the columns are {held}.")
    return paths


def _crashes(rows: list[Any], answer: str | None) -> str | None:
    """The path of a field named `error` that has text in a row with no answer."""
    for row in rows if answer else ():
        said = _pick(row, answer)
        if isinstance(row, Mapping) and (
            not said if isinstance(said, list) else as_text(said) in (None, "[]")
        ):
            for path in ("error", *(f"{key}.error" for key in row)):
                if isinstance(_value(_pick(row, path)), str):
                    return path
    return None


def _result(
    info: RunInfo, index: int, row: Any, paths: Mapping[str, str | None], tags: Sequence[str]
) -> tuple[Result, list[Span]]:
    if not isinstance(row, Mapping):
        raise InputError(f"{row!r:.80} is not an object of columns.")
    text = {
        role: as_text(_pick(row, path)) for role, path in paths.items() if role not in ("messages", "error")
    }
    crash = _pick(row, paths["error"])
    error = None if not crash or _value(crash) in (False, None) else as_text(crash)
    if paths["case"] and text["case"] is None:
        raise InputError(f"it has no {paths['case']!r}.")
    trace_id = hashlib.sha256(f"{info.run_id}/{index}".encode()).hexdigest()[:32]
    labels: dict[str, Any] = {
        "version": info.version,
        "run_id": info.run_id,
        "run_name": info.name,
        "source": "load_run",
    }
    if paths["messages"]:
        messages = _pick(row, paths["messages"])
        messages = parse_json(messages) if isinstance(messages, str) else messages
        messages = messages.tolist() if hasattr(messages, "tolist") else messages
        listed = [] if as_text(messages) is None else messages
        spans = chat_spans(listed, trace_id=trace_id, start_ns=info.created_ns, error=error, **labels)
        trace = Trace(spans)
        text |= {"question": text["question"] or trace.request, "answer": text["answer"] or trace.response}
    else:
        root = Span(
            trace_id=trace_id,
            span_id=f"{1:016x}",
            name=info.name,
            kind="agent",
            start_ns=info.created_ns,
            **labels,
        )
        root.inputs_json, root.outputs_json = (
            text[role] and to_json(text[role]) for role in ("question", "answer")
        )
        root.state, root.error = "OK" if error is None else "ERROR", error
        spans = [root]
    if not (text["case"] or text["question"]):
        raise InputError("it has no question to know its case by; name a column of ids with `case=`.")
    try:
        trial = int(text["trial"] or 0)
    except ValueError:
        raise InputError(f"the trial is {text['trial']!r:.80}; expected a whole number.") from None
    case = Case(
        question=text["question"] or "",
        expected=text["expected"],
        case_id=text["case"] or "",
        group=text["group"],
        tags={path.rpartition(".")[2]: tag for path in tags if (tag := as_text(_pick(row, path)))},
    )
    return Result(case=case, trial=trial, trace_id=trace_id, answer=text["answer"], error=error), spans


def _value(given: Any) -> Any:
    """A cell as a boolean or a number where it reads as one; None where it is empty or not finite."""
    if isinstance(given, str):
        word = given.strip().lower()
        try:
            given = float(word) if (verdict := verdict_of(word)) is None else verdict
        except ValueError:
            return None if word in ("", "null", "none", "n/a", "na") else given.strip()
    return None if isinstance(given, float) and not math.isfinite(given) else given


def _scores(path: str, cells: list[Any], options: Mapping[str, Any]) -> tuple[Metric, list[Score]]:
    values = list(map(_value, cells))
    numbers = [value for value in values if value is not None and not isinstance(value, str)]
    kind: Kind = "label" if not numbers and any(values) else "number"
    if kind == "number" and not options and all(number in (0, 1) for number in numbers):
        kind, values = "boolean", [bool(value) if value in (0, 1) else value for value in values]
    name = path.replace(".", "_") + ("_score" if path in RESERVED else "")
    # As a scorer that returns the cell, it gets the checks that any score gets.
    scorer = Scorer(lambda: None, name=name, kind=kind, content=digest(["loaded", name]), **options)
    missing = Score(error="The row has no value for this score.")
    return scorer.metrics[0], [missing if value is None else scorer.read(value) for value in values]
