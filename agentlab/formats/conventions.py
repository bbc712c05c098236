"""What a span's attributes mean, in the GenAI, OpenInference, MLflow, Langfuse and Vercel conventions."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from agentlab.formats import exact, flattened, usage
from agentlab.formats.batch import Batch
from agentlab.formats.values import (
    checked_json,
    count,
    decoded,
    label,
    loads,
    mapping,
    number,
    payload,
    sequence,
    tags_json,
    verdict,
)
from agentlab.records.messages import first
from agentlab.records.payload import from_json, to_json
from agentlab.records.span import Span

Attributes = dict[str, Any]
Step = Callable[[Span, Attributes], None]

_KINDS = {
    **dict.fromkeys(("chat", "chat_model", "completion", "text_completion", "generate_content"), "llm"),
    **dict.fromkeys(("generation", "ai.generatetext.dogenerate", "ai.streamtext.dostream"), "llm"),
    **dict.fromkeys(("ai.generateobject.dogenerate", "ai.streamobject.dostream"), "llm"),
    **dict.fromkeys(("execute_tool", "ai.toolcall"), "tool"),
    **dict.fromkeys(("invoke_agent", "create_agent"), "agent"),
    **dict.fromkeys(("span", "unknown", "invoke_workflow", "ai.generatetext", "ai.streamtext"), "chain"),
    "embeddings": "embedding",
    "retrieval": "retriever",
}

# For each field of a span, the attributes that may hold it, best first.
SOURCES = {
    "kind": "openinference.span.kind mlflow.spanType langfuse.observation.type gen_ai.operation.name "
    "llm.request.type traceloop.span.kind ai.operationId",
    "model": "gen_ai.response.model llm.model_name mlflow.llm.model langfuse.observation.model.name "
    "gen_ai.request.model embedding.model_name ai.model.id",
    "inputs_json": "mlflow.spanInputs input.value langfuse.observation.input gen_ai.input.messages "
    "gen_ai.tool.call.arguments traceloop.entity.input gen_ai.prompt gen_ai.retrieval.query.text "
    "ai.prompt.messages ai.prompt ai.toolCall.args tool_arguments gcp.vertex.agent.tool_call_args "
    "gcp.vertex.agent.llm_request",
    "outputs_json": "mlflow.spanOutputs output.value langfuse.observation.output gen_ai.output.messages "
    "gen_ai.tool.call.result traceloop.entity.output gen_ai.completion gen_ai.retrieval.documents "
    "ai.response.text ai.response.toolCalls ai.response.object ai.toolCall.result tool_response final_result "
    "gcp.vertex.agent.tool_response gcp.vertex.agent.llm_response",
    "input_tokens": "gen_ai.usage.input_tokens llm.token_count.prompt gen_ai.usage.prompt_tokens "
    "ai.usage.inputTokens ai.usage.promptTokens",
    "output_tokens": "gen_ai.usage.output_tokens llm.token_count.completion gen_ai.usage.completion_tokens "
    "ai.usage.outputTokens ai.usage.completionTokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens llm.token_count.prompt_details.cache_read "
    "gen_ai.usage.cache_read_input_tokens ai.usage.cachedInputTokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens gen_ai.usage.cache_write.input_tokens "
    "llm.token_count.prompt_details.cache_write gen_ai.usage.cache_creation_input_tokens",
    "cost": "llm.cost.total gen_ai.usage.cost",
    "session_id": "session.id gen_ai.conversation.id langfuse.session.id mlflow.trace.session",
    "user_id": "user.id enduser.id langfuse.user.id mlflow.trace.user",
    "version": "version gen_ai.agent.version langfuse.version langfuse.release",
}
_INDEXED = {
    "inputs_json": ("llm.input_messages", "gen_ai.prompt"),
    "outputs_json": ("llm.output_messages", "gen_ai.completion", "retrieval.documents"),
}
_TAG_PREFIXES = ("mlflow.traceTag.", "langfuse.trace.metadata.", "traceloop.association.properties.")
_TOTALS = ("llm.token_count.total", "gen_ai.usage.total_tokens", "llm.usage.total_tokens")


def span_kind(name: Any) -> str:
    word = name.lower() if isinstance(name, str) and name else "chain"
    return _KINDS.get(word, word)


_kind_of = lru_cache(maxsize=256)(span_kind)


def interpret(span: Span, attributes: Attributes, events: list[dict[str, Any]] | None, batch: Batch) -> None:
    """Fill a span's fields from its attributes, which are used up; the rest become `attributes_json`."""
    if exact.SPAN in attributes and exact.restore(span, attributes, batch):
        return
    if attributes:
        for step in _plan(tuple(attributes)):
            step(span, attributes)
    if events:
        _read_events(span, events, batch)
    if span.kind == "llm" or span.cached_tokens or span.cache_write_tokens:
        usage.settle(span)
    if attributes:
        span.attributes_json = to_json(attributes)


def unwrap_mlflow(span: Span, attributes: Attributes) -> None:
    """Undo MLflow's habit of writing every attribute as JSON text. The payloads stay text."""
    attributes.pop("mlflow.traceRequestId", None)
    if (text := attributes.pop("mlflow.spanInputs", None)) is not None and text != "null":
        span.inputs_json = checked_json(text) if type(text) is str else to_json(text)
    if (text := attributes.pop("mlflow.spanOutputs", None)) is not None and text != "null":
        span.outputs_json = checked_json(text) if type(text) is str else to_json(text)
    for key, value in attributes.items():
        if type(value) is str:
            attributes[key] = loads(value)


@lru_cache(maxsize=512)
def _plan(keys: tuple[str, ...]) -> list[Step]:
    """The steps for spans with these attributes. Few sets of keys occur, so each is studied once."""
    present = set(keys)
    steps: list[Step] = [_mlflow] if "mlflow.traceRequestId" in present else []
    for field, sources in SOURCES.items():
        found = [key for key in sources.split() if key in present]
        steps += [_step(field, key) for key in found[: 1 if field == "kind" else None]]
        for prefix in _INDEXED.get(field, ()):
            if any(flattened.is_indexed(key, prefix) for key in keys):
                steps.append(_gathering(field, prefix))
    steps += [step for key, step in _SPECIAL.items() if key in present]
    steps += [_total(key) for key in _TOTALS if key in present]
    if any(key.startswith(_TAG_PREFIXES) for key in keys):
        steps.append(_prefixed_tags)
    if present.isdisjoint(SOURCES["kind"].split()) and not present.isdisjoint(SOURCES["model"].split()):
        steps.append(_model_call)
    return steps


def _step(field: str, key: str) -> Step:
    read: Callable[[Any], Any] = count if field.endswith("_tokens") else number if field == "cost" else label
    mime_key = key.replace(".value", ".mime_type") if key.endswith(".value") else ""

    def kind(span: Span, attributes: Attributes) -> None:
        span.kind = _kind_of(name) if type(name := attributes.pop(key)) is str else "chain"

    def scalar(span: Span, attributes: Attributes) -> None:
        if getattr(span, field) is None and (value := read(attributes[key])) is not None:
            setattr(span, field, value)
            del attributes[key]

    def content(span: Span, attributes: Attributes) -> None:
        value = attributes.get(key)
        if value is None or getattr(span, field) is not None or (value == "{}" and key.startswith("gcp.")):
            return
        del attributes[key]
        mime = attributes.pop(mime_key, None)
        if mime == "application/json" and type(value) is str:
            setattr(span, field, checked_json(value))
        elif value == "__REDACTED__":
            span.dropped += 1
        else:
            setattr(span, field, to_json(value) if mime or key.startswith("mlflow.") else payload(value))

    return kind if field == "kind" else content if field.endswith("_json") else scalar


def _gathering(field: str, prefix: str) -> Step:
    def gather(span: Span, attributes: Attributes) -> None:
        if getattr(span, field) is None:
            setattr(span, field, to_json(flattened.gather(attributes, prefix)))

    return gather


def _total(key: str) -> Step:
    def complete(span: Span, attributes: Attributes) -> None:
        if span.input_tokens is None and span.kind == "embedding":
            span.input_tokens = count(attributes[key])
        if attributes[key] == (span.input_tokens or 0) + (span.output_tokens or 0):
            del attributes[key]

    return complete


def _mlflow(span: Span, attributes: Attributes) -> None:
    request_id = attributes.pop("mlflow.traceRequestId")
    if isinstance(request_id, str) and request_id.startswith('"'):
        unwrap_mlflow(span, attributes)


def _model_call(span: Span, attributes: Attributes) -> None:
    span.kind = "llm"


def _mlflow_usage(span: Span, attributes: Attributes) -> None:
    if counts := mapping(attributes.pop("mlflow.chat.tokenUsage")):
        usage.read_usage(span, counts)


def _mlflow_cost(span: Span, attributes: Attributes) -> None:
    span.cost = number(mapping(attributes.pop("mlflow.llm.cost")).get("total_cost"))


def _langfuse_usage(span: Span, attributes: Attributes) -> None:
    usage.read_buckets(span, mapping(attributes.pop("langfuse.observation.usage_details")))


def _langfuse_cost(span: Span, attributes: Attributes) -> None:
    span.cost = usage.bucket_cost(mapping(attributes["langfuse.observation.cost_details"]))


def _instructions(span: Span, attributes: Attributes) -> None:
    if isinstance(chat := span.inputs, list):
        parts = decoded(attributes.pop("gen_ai.system_instructions"))
        span.inputs_json = to_json([{"role": "system", "parts": parts}, *chat])


def _metadata(span: Span, attributes: Attributes) -> None:
    if span.parent_id is None and (metadata := mapping(attributes["metadata"])):
        span.version = span.version or label(metadata.get("version"))
        span.session_id = span.session_id or label(first(metadata, "session_id", "thread_id"))
        add_tags(span, metadata)
        del attributes["metadata"]


def _tag_list(span: Span, attributes: Attributes) -> None:
    add_tags(span, {str(tag): True for tag in sequence(first(attributes, "tag.tags", "langfuse.trace.tags"))})


def _prefixed_tags(span: Span, attributes: Attributes) -> None:
    named = [(key, prefix) for key in attributes for prefix in _TAG_PREFIXES if key.startswith(prefix)]
    tags = {key.removeprefix(prefix): attributes.pop(key) for key, prefix in named}
    span.version = span.version or label(tags.get("version"))
    span.session_id = span.session_id or label(tags.get("session_id"))
    span.user_id = span.user_id or label(tags.get("user_id"))
    add_tags(span, tags)


def _tool_name(span: Span, attributes: Attributes) -> None:
    # Scorers and frames know a tool by its span's name, which GenAI writes as "execute_tool <name>".
    if span.kind == "tool" and span.name.startswith(("execute_tool", "ai.toolCall", "running tool")):
        span.name = label(first(attributes, "gen_ai.tool.name", "ai.toolCall.name")) or span.name


def add_tags(span: Span, tags: dict[str, Any]) -> None:
    span.tags_json = tags_json(tags if span.tags_json is None else from_json(span.tags_json) | tags)


_SPECIAL: dict[str, Step] = {
    "mlflow.chat.tokenUsage": _mlflow_usage,
    "mlflow.llm.cost": _mlflow_cost,
    "langfuse.observation.usage_details": _langfuse_usage,
    "langfuse.observation.cost_details": _langfuse_cost,
    "gen_ai.system_instructions": _instructions,
    "metadata": _metadata,
    "tag.tags": _tag_list,
    "langfuse.trace.tags": _tag_list,
    "gen_ai.tool.name": _tool_name,
    "ai.toolCall.name": _tool_name,
}


def _read_events(span: Span, events: list[dict[str, Any]], batch: Batch) -> None:
    span.events_json = to_json(events)
    sent, received = flattened.chat_events(events)
    if sent and span.inputs_json is None:
        span.inputs_json = to_json(sent)
    if received and span.outputs_json is None:
        span.outputs_json = to_json(received)
    for event in events:
        fields = event["attributes"]
        if event["name"] == "exception" and span.state == "ERROR" and not span.error:
            span.error = label(first(fields, "exception.message", "exception.type"))
        elif event["name"] == "gen_ai.evaluation.result" and "gen_ai.evaluation.name" in fields:
            batch.assess(
                trace_id=span.trace_id,
                span_id=span.span_id,
                name=label(fields["gen_ai.evaluation.name"]),
                value=verdict(
                    first(fields, "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")
                ),
                rationale=label(fields.get("gen_ai.evaluation.explanation")),
                source="judge",
                created_ns=event["time_ns"],
            )
