"""A scripted OpenAI-compatible chat endpoint on loopback.

    with Endpoint("Hello", call("price", disk_id="d-1"), Fail(429, retry_after=1)) as endpoint:
        endpoint.model().chat("Hi")
        endpoint.requests[0]["messages"]

Each request takes the next queued item. When the queue is empty `respond(request)` is asked, and if there is
none, or it returns None, the reply is a plausible one. An item is text, a dict (sent as JSON text), a `Say`,
a `Fail`, a `Raw`, or a function from the request to any of these.
"""

import json
import re
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import agentlab as al


@dataclass
class Say:
    """A reply.

    `text` may be a list of the chunks to stream. `tool_calls` are (name, arguments) pairs. `logprobs` maps a
    token to its alternatives, as {"yes": {"yes": -0.1, "no": -2.4}}. `delay` passes before the reply and
    `pace` between chunks. After `after` chunks it waits for the event `hold`, or with `drop` is cut.
    """

    text: str | list[str] = ""
    reasoning: str = ""
    tool_calls: list = field(default_factory=list)
    finish_reason: str | None = None
    logprobs: dict | None = None
    usage: tuple[int, int] | None = None
    delay: float = 0
    pace: float = 0
    after: int = 0
    hold: threading.Event | None = None
    drop: bool = False


@dataclass
class Fail:
    status: int = 500
    message: str = "Something went wrong."
    code: str | None = None
    retry_after: float | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """A 200 with any body at all."""

    body: str
    content_type: str = "application/json"


def call(name, /, **arguments):
    """A reply that calls one tool."""
    return Say(tool_calls=[(name, arguments)])


def last_text(request):
    """The text of a request's last message."""
    content = request["messages"][-1].get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def instance(schema, root=None):
    """A value that a JSON schema allows: the first of each choice, true, and the top of each range."""
    root = root or schema
    if "$ref" in schema:
        *_, section, name = schema["$ref"].split("/")
        return instance(root[section][name], root)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return instance(choices[0], root)
    kind = schema.get("type", "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            return {name: instance(part, root) for name, part in schema.get("properties", {}).items()}
        case "array":
            return [instance(schema.get("items", {}), root)] * min(
                schema.get("minItems") or 1, schema.get("maxItems", 99)
            )
        case "integer" | "number":
            return schema.get("maximum", schema.get("minimum", 1))
        case "boolean":
            return True
        case "null":
            return None
    return "It follows from the text.".ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]


def plausible(request):
    if schema := request.get("response_format", {}).get("json_schema"):
        return json.dumps(instance(schema["schema"]))
    if request["messages"][-1]["role"] == "tool":
        return f"The tool says: {last_text(request)}"
    return f"Here is an answer to: {last_text(request)[:200]}"


class Endpoint:
    """The server. `requests` holds each body, `headers` their headers, `peak` the most calls at once."""

    def __init__(self, *script, respond=None, delay=0):
        self.script = deque(script)
        self.respond = respond
        self.delay = delay
        self.requests = []
        self.headers = []
        self.peak = 0
        self._active = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._connections = set()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "scripted"}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def queue(self, *items):
        self.script.extend(items)

    def model(self, name="scripted", **options):
        return al.Model(name, base_url=self.url, **options)

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _answer(self, request, headers):
        with self._lock:
            self.requests.append(request)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            item = self.script.popleft() if self.script else self.respond
        item = item(request) if callable(item) else item
        item = plausible(request) if item is None else item
        item = json.dumps(item, ensure_ascii=False) if isinstance(item, dict) else item
        item = Say(item) if isinstance(item, str) else item
        self._closed.wait(self.delay + getattr(item, "delay", 0))
        return item

    def _count(self, change):
        with self._lock:
            self._active += change
            self.peak = max(self.peak, self._active)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        self.endpoint = self.server.endpoint
        self.endpoint._connections.add(self.connection)
        with suppress(OSError):  # the client went away
            super().handle()
        self.endpoint._connections.discard(self.connection)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.endswith("/chat/completions"):
            return self.send(404, json.dumps({"error": {"message": f"No route {self.path}"}}))
        # A call stops counting before its last byte is sent, since the client may start the next one at once.
        self.endpoint._count(+1)
        try:
            item = self.endpoint._answer(request, self.headers)
            streamed = isinstance(item, Say) and request.get("stream")
            if streamed:
                self.stream(request, item)
            elif isinstance(item, Say):
                self.interrupt(item)
        finally:
            self.endpoint._count(-1)
        if streamed:
            self.event("[DONE]", end=b"0\r\n\r\n")
        elif isinstance(item, Fail):
            error = {"error": {"message": item.message, "code": item.code}}
            wait = {} if item.retry_after is None else {"Retry-After": f"{item.retry_after:g}"}
            self.send(item.status, json.dumps(error), headers=wait | item.headers)
        elif isinstance(item, Raw):
            self.send(200, item.body, item.content_type)
        else:
            self.send(200, json.dumps(_completion(request, item)))
        return None

    def send(self, status, body, content_type="application/json", headers=()):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body.encode())))
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def interrupt(self, say):
        while say.hold and not say.hold.wait(0.02) and not self.endpoint._closed.is_set():
            pass
        if say.drop:
            raise ConnectionAbortedError

    def event(self, data, end=b""):
        line = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n%s" % (len(line), line, end))

    def stream(self, request, say):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        whole = _completion(request, say)
        choice = whole["choices"][0]
        head = {"id": whole["id"], "object": "chat.completion.chunk", "created": 0, "model": whole["model"]}
        deltas = [{"reasoning_content": piece} for piece in _pieces(say.reasoning)]
        deltas += [{"content": piece} for piece in _pieces(say.text)]
        for index, made in enumerate(choice["message"].get("tool_calls", [])):
            name, arguments = made["function"].values()
            first = {**made, "index": index, "function": {"name": name, "arguments": arguments[:5]}}
            rest = {"index": index, "function": {"arguments": arguments[5:]}}
            deltas += [{"tool_calls": [first]}, {"tool_calls": [rest]}]
        for number, delta in enumerate([*deltas, {}]):
            if number == min(say.after, len(deltas)):
                self.interrupt(say)
            finish = None if delta else choice["finish_reason"]
            part = {
                "index": 0,
                "delta": delta if number else {"role": "assistant", **delta},
                "finish_reason": finish,
            }
            self.event(json.dumps({**head, "choices": [part]}))
            self.endpoint._closed.wait(say.pace)
        if request.get("stream_options", {}).get("include_usage"):
            self.event(json.dumps({**head, "choices": [], "usage": whole["usage"]}))


def _pieces(text):
    return text if isinstance(text, list) else re.findall(r"[A-Za-z0-9]+ ?|.", text, re.DOTALL)


def _completion(request, say):
    message = {"role": "assistant", "content": "".join(say.text) or (None if say.tool_calls else "")}
    if say.reasoning:
        message["reasoning_content"] = say.reasoning
    if say.tool_calls:
        message["tool_calls"] = [
            {
                "id": f"call_{len(request['messages'])}_{number}",
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": given if isinstance(given, str) else json.dumps(given),
                },
            }
            for number, (name, given) in enumerate(say.tool_calls)
        ]
    finish = say.finish_reason or ("tool_calls" if say.tool_calls else "stop")
    choice = {"index": 0, "message": message, "finish_reason": finish}
    if request.get("logprobs"):
        choice["logprobs"] = {"content": [_logprob(piece, say.logprobs or {}) for piece in _pieces(say.text)]}
    read, written = say.usage or (len(str(request["messages"])) // 4, len(str(message)) // 4)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    head = {"id": "chatcmpl-scripted", "object": "chat.completion", "created": 0, "model": request["model"]}
    return {**head, "choices": [choice], "usage": usage}


def _logprob(token, alternatives):
    top = alternatives.get(token, {token: -0.01})
    listed = [{"token": other, "logprob": value} for other, value in top.items()]
    return {"token": token, "logprob": top[token], "top_logprobs": listed}
