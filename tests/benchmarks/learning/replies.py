"""The embedded model with its replies kept on disk, so that the benchmark can stop and go on."""

import copy
import hashlib
import json
import os
import threading
import time

import msgspec

import agentlab as al
from agentlab.models import Reply

UNFINISHED = 3
ANSWER_TOKENS = 48
FIRST_TOKENS = 3
LINE = r'[^\n<]+ "\n"?'
LINE_IN_FIELD = r'[^\n<{]+ "\n"?'  # or the model copies the placeholder `{answer}` from DSPy's prompt


class Replies:
    """`calls` counts every request, whether or not it had been answered before."""

    def __init__(self, path, deadline):
        self.model = al.Model.local()
        self.calls = 0
        self._path, self._deadline, self._lock = path, deadline, threading.Lock()
        self._held, self._read = {}, 0
        path.touch()
        self._plain = copy.copy(self.model)
        self.model.chat = self.chat

    def chat(self, messages, *, grammar=None, cache=None, **options):
        key = hashlib.sha256(json.dumps([messages, grammar, options], sort_keys=True).encode()).hexdigest()
        with self._lock:
            self.calls += grammar is None
            self._catch_up()
            if key not in self._held:
                if (started := time.monotonic()) > self._deadline:
                    os._exit(UNFINISHED)  # an exception would be recorded as the agent's crash
                self._plain.options = {"grammar": grammar} if grammar else {}
                self._held[key] = msgspec.to_builtins(self._plain.chat(messages, **options))
                row = {"key": key, "seconds": round(time.monotonic() - started, 2), "reply": self._held[key]}
                with self._path.open("a", encoding="utf-8") as file:
                    print(json.dumps(row), file=file)
        return msgspec.convert(self._held[key], Reply)

    def _catch_up(self):
        """Read the replies that this or another process has added."""
        with self._path.open("rb") as file:
            file.seek(self._read)
            *lines, _ = file.read().split(b"\n")
        self._read += sum(len(line) + 1 for line in lines)
        self._held |= {row["key"]: row["reply"] for row in map(json.loads, lines)}

    def answer(self, task, messages, *, opening=""):
        """One of the task's labels, or one short line. `opening` is text that a peer's format needs first."""
        with self._lock:
            self.calls += 1
        choices = " | ".join(json.dumps(label, ensure_ascii=False) for label in task.labels)
        grammar = f"root ::= {json.dumps(opening)} ({choices or (LINE_IN_FIELD if opening else LINE)})"

        def written(tokens):
            return self.chat(messages, grammar=grammar, max_tokens=tokens + 4 * bool(opening)).text.strip()

        if task.labels:  # once the first tokens leave one label, the grammar would force the rest
            start = written(FIRST_TOKENS).rstrip("\ufffd")
            if len(left := [x for x in task.labels if (opening + x).startswith(start)]) == 1:
                return opening + left[0]
        return written(ANSWER_TOKENS)
