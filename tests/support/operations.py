"""Tickets made through the public calls, and moved to other days."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

import agentlab as al
from agentlab import operations as ops
from agentlab import tracing

UNTIL = datetime(2026, 3, 16, tzinfo=UTC)
ENDINGS = ("alone", "handed", "skipped", "denied", "crashed")


@ops.gateway(version="2.1", returns=["name", "frozen"])
def get_supplier(supplier_id: str, whole: bool = True):
    return {"name": "Northgate Fasteners"} | ({"frozen": False} if whole else {})


@ops.gateway(permission="deny")
def change_bank_account(supplier_id: str):
    raise AssertionError("a denied tool ran")


def work(ending, task_id, task_type="reorder", tenant="acme", cost=0.02):
    """One task, in the place where spans are going."""
    ticket = ops.task(
        task_type,
        task_id=task_id,
        request=f"Find a supplier for order {task_id}",
        agent="buyer",
        tenant=tenant,
        business_object=f"order {task_id}",
        risk="high" if ending in ("denied", "crashed") else "low",
        plan=["read the order", "check the supplier"],
        fields={"region": "east"},
    )
    with suppress(ops.NotPermittedError, TimeoutError), ticket:
        seen = ops.context("erp", f"order/{task_id}", version=3, content=task_id, quality="ok")
        with al.span("chat", kind="llm") as call:
            call.set_usage(model="own", input_tokens=900, output_tokens=80, cost=cost)
        get_supplier("S-17", whole=ending != "skipped")
        ops.decision("choose supplier", "S-17", evidence=seen, rules="lowest price", confidence=0.9)
        if ending == "skipped":
            ops.validation("rule", "supplier is not frozen", "skipped", reason="the result has no such field")
        else:
            ops.validation("rule", "supplier is not frozen", True)
        if ending == "denied":
            change_bank_account("S-17")
        if ending == "crashed":
            raise TimeoutError
        if ending == "handed":
            ticket.hand_over("The price is above the limit", to="purchasing desk")
        else:
            ticket.complete("Order from Northgate Fasteners")


def spans_at(when, *arguments, **options):
    with tracing.capture() as spans:
        work(*arguments, **options)
    shift = int(when.timestamp()) * 10**9 - min(span.start_ns for span in spans)
    return [replace(span, start_ns=span.start_ns + shift, end_ns=span.end_ns + shift) for span in spans]


def add_tasks(lab, prefix, days_ago, *, task_type="reorder", tenant="acme", **endings):
    """Tasks with ids such as `now-alone-0`, opened some days before `UNTIL`."""
    when = UNTIL - timedelta(days=days_ago)
    ids = [(ending, f"{prefix}-{ending}-{i}") for ending, count in endings.items() for i in range(count)]
    lab.store.add_spans([span for pair in ids for span in spans_at(when, *pair, task_type, tenant)])


def mixed(count, seed=0):
    """The spans of each of some tasks over two weeks. More are handed over in the second."""
    draw = random.Random(seed)
    for i in range(count):
        days = draw.uniform(0.01, 13.99)
        [ending] = draw.choices(ENDINGS, (60, 28, 6, 4, 2) if days < 7 else (78, 10, 6, 4, 2))
        task_type = draw.choices(("reorder", "invoice match", "supplier onboarding"), (6, 3, 1))[0]
        tenant = draw.choice(("acme", "华东制造", "harbour foods"))
        yield spans_at(
            UNTIL - timedelta(days=days), ending, f"PO-{i}", task_type, tenant, draw.uniform(0.01, 0.05)
        )
