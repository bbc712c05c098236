"""The task ticket, while its work goes on."""

import os
import sys
from contextlib import ExitStack
from types import TracebackType
from typing import Any, Self

from msgspec.structs import replace
from opentelemetry import context as otel

from agentlab.errors import InputError
from agentlab.operations.records import Entry, Risk, Status
from agentlab.operations.values import Fields, Texts, amount, one_of, own, required, text, texts
from agentlab.store import Store
from agentlab.tracing import into
from agentlab.tracing.live import LiveSpan, open_span
from agentlab.tracing.scope import current_scope

_KEY = otel.create_key("agentlab-task")


class Task:
    """An open ticket. What is recorded inside its `with` block, on any thread, attaches to it.

    Unless told otherwise it ends as `completed`, or as `blocked` after an exception or a call that
    the gateway stopped.
    """

    def __init__(self, entry: Entry, request: Any) -> None:
        self._entry = entry
        self._request = request
        self._store: Store | None = None
        self._recording = ExitStack()
        self._live: LiveSpan | None = None
        self._open = False
        self._refusal: str | None = None
        self._costs: list[float] = []

    @property
    def task_id(self) -> str:
        return self._entry.task_id or ""

    @property
    def status(self) -> Status:
        return self._entry.status or "running"

    @property
    def trace_id(self) -> str | None:
        """None if nothing is being recorded."""
        return self._live.trace_id if self._live else None

    def complete(self, outcome: Any = None, *, follow_up: str | None = None) -> None:
        self._change(status="completed", outcome=text(outcome), follow_up=text(follow_up))

    def block(self, reason: str, *, follow_up: str | None = None) -> None:
        """Say that the agent stopped on purpose, and why."""
        self._change(
            status="blocked", stopped=True, reason=required("reason", reason), follow_up=text(follow_up)
        )

    def hand_over(self, reason: str, *, to: str | None = None, follow_up: str | None = None) -> None:
        """Block the task and leave it to a person, who becomes its owner."""
        self.block(reason, follow_up=follow_up)
        self._change(handed_over=True, owner=text(to))

    def update(
        self,
        *,
        plan: Texts = None,
        risk: Risk | None = None,
        business_object: str | None = None,
        fields: Fields | None = None,
    ) -> None:
        """Set what became known during the work. `fields` are added to those given before."""
        self._change(
            plan=texts(plan),
            risk=None if risk is None else one_of("risk", risk, Risk),
            business_object=text(business_object),
            fields=(self._entry.fields or {}) | (own(fields) or {}) or None,
        )

    def add_cost(self, dollars: float) -> None:
        """Add a cost other than that of model calls, which count by themselves."""
        self._change()
        self._costs.append(amount("dollars", dollars, sys.float_info.max, "US dollars, 0 or more"))

    def into(self, store: Store) -> Self:
        """Record the block into a store, unless an evaluation or an open span decides where."""
        self._store = store
        return self

    def note_refusal(self, why: str) -> None:
        """Called by the gateway when it stops a call."""
        self._refusal = why

    def _change(self, **changes: Any) -> None:
        if not self._open:
            raise InputError(
                f"Task {self.task_id!r} is not open. Work on it inside `with al.operations.task(...)`, "
                "and change it afterwards with `lab.update_task`."
            )
        for name, value in changes.items():
            if value is not None:
                setattr(self._entry, name, value)

    def __enter__(self) -> Self:
        if self._live:
            raise InputError(
                f"Task {self.task_id!r} was opened before; to go on, pass its `task_id` to a new one."
            )
        name, attributes = self._entry.task_type or "", self._entry.attributes()
        if self._store is not None:
            self._recording.enter_context(into(self._store))
        self._outer = otel.get_current()
        self._live = live = LiveSpan(current_scope(), name, "task", self._request, attributes)
        # The agent's code may ask for its ticket whether or not anything is being recorded.
        live.context = otel.set_value(_KEY, self, live.context)
        otel.attach(live.context)
        self._open = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: TracebackType | None) -> None:
        assert self._live
        live, entry = self._live, self._entry
        if entry.status == "running" and self._refusal:
            self.block(self._refusal)
        elif error is not None and entry.status != "blocked":
            self._change(status="blocked", reason=f"Ended by {type(error).__name__}")
        elif entry.status == "running":
            self.complete()
        self._open = False
        live.set_attributes(replace(entry, other_cost=sum(self._costs) if self._costs else None).attributes())
        if self._request is not None:
            live.outputs = entry.outcome or entry.reason
        if live.is_open:
            live.__exit__(kind, error, stack)
        else:
            otel.attach(self._outer)
        self._recording.close()

    def __repr__(self) -> str:
        return f"Task({self._entry.task_type!r}, status={self.status!r})"


def task(
    task_type: str,
    *,
    task_id: str | None = None,
    request: Any = None,
    agent: str | None = None,
    tenant: str | None = None,
    trigger: str | None = None,
    business_object: str | None = None,
    risk: Risk | None = None,
    owner: str | None = None,
    plan: Texts = None,
    fields: Fields | None = None,
) -> Task:
    """Open a ticket before the work starts: `with al.operations.task("reorder") as task`.

    Like a span, it is kept only while a lab is recording. `lab.task` also starts the recording.

    Args:
        task_type: The sort of work, by which the weekly review groups.
        task_id: Unique in the lab; made up by default. The id of an earlier ticket continues that one.
        request: What was asked, where no traced agent around or inside the block says so.
        agent: Who does the work; by default the trace's agent.
        tenant: Whom it is done for.
        trigger: What started it, such as `user`, `schedule` or `webhook`.
        business_object: What it acts on, such as an order's id.
        risk: `low`, `medium` or `high`.
        owner: The person who answers for it.
        plan: The steps that the agent means to take.
        fields: Your own names and values.
    """
    entry = Entry(
        task_id=os.urandom(12).hex() if task_id is None else required("task_id", task_id),
        task_type=required("task_type", task_type),
        status="running",
        agent=text(agent),
        tenant=text(tenant),
        trigger=text(trigger),
        business_object=text(business_object),
        risk=None if risk is None else one_of("risk", risk, Risk),
        owner=text(owner),
        plan=texts(plan),
        fields=own(fields),
    )
    return Task(entry, request)


def current_task() -> Task | None:
    """The innermost open ticket."""
    found = otel.get_value(_KEY)
    if found is None and (live := open_span()):  # a new thread inherits its span, but no context
        found = otel.get_value(_KEY, live.context)
    return found if isinstance(found, Task) and found._open else None


def current_task_id() -> str | None:
    return ticket.task_id if (ticket := current_task()) else None
