import asyncio
import dataclasses
import functools
import json
import threading

import cloudpickle
import pytest

import agentlab as al
from agentlab import operations as ops
from agentlab.agents import Tool, approvals
from tests.support.endpoint import Endpoint, call
from tests.support.spans import bytes_on_disk


def last(lab, *columns):
    return lab.tool_calls().select(columns).row(0)


def shaped(shape, ran):
    """A tool of some shape, and a way to run it to its end."""

    def plain(amount):
        ran.append(amount)
        return {"paid": amount}

    async def coroutine(amount):
        return plain(amount)

    def generator(amount):
        yield plain(amount)

    async def async_generator(amount):
        yield plain(amount)

    async def first(chunks):
        return [chunk async for chunk in chunks][0]  # noqa: RUF015

    return {
        "plain": (plain, lambda result: result),
        "coroutine": (coroutine, asyncio.run),
        "generator": (generator, lambda chunks: list(chunks)[0]),  # noqa: RUF015
        "async generator": (async_generator, lambda chunks: asyncio.run(first(chunks))),
    }[shape]


SHAPES = pytest.mark.parametrize("shape", ["plain", "coroutine", "generator", "async generator"])


def test_a_call_is_recorded(lab):
    @ops.gateway(version="2.1", schema_version=4, key="k")
    def price(disk_id, size=100):
        """Quote a price."""
        return {"usd": 5, "terms": "x" * 200, "lines": [1, 2]}

    with lab.task("quote", task_id="T"):
        assert price("盘-1")["usd"] == 5
    assert price.__doc__ == "Quote a price."
    assert last(lab, "task_id", "tool", "tool_version", "schema_version", "permission", "error_code") == (
        *("T", "price", "2.1", "4", "allow", None),
    )
    assert last(lab, "parameters", "response") == (
        'disk_id="盘-1"',
        "usd=5, terms=<text of 200>, lines=<list of 2>",
    )
    assert last(lab, "parameters_hash") == (ops.parameters_hash({"size": 100, "disk_id": "盘-1"}, key="k"),)
    assert 0 < last(lab, "latency_ms")[0] <= lab.spans("kind = 'tool'")["duration_ms"].item()


@SHAPES
@pytest.mark.parametrize(
    ("options", "recorded"),
    [
        ({"permission": "deny"}, ("denied", None)),
        ({"permission": lambda arguments: "deny" if arguments["amount"] > 5 else "allow"}, ("denied", None)),
        ({"permission": "require_approval"}, ("not_approved", "unanswered")),
        ({"permission": "require_approval", "approver": lambda *_: False}, ("not_approved", "refused")),
        ({"permission": "require_approval", "approver": lambda *_: "no"}, ("not_approved", "refused")),
    ],
)
def test_a_denied_or_unapproved_call_never_runs(lab, shape, options, recorded):
    ran = []
    function, finish = shaped(shape, ran)
    tool = ops.gateway(function, **options)
    with pytest.raises(ops.NotPermittedError, match="did not run"):
        finish(tool(9))
    with lab.record(), pytest.raises(ops.NotPermittedError):
        finish(tool(9))
    assert not ran
    assert last(lab, "error_code", "approval", "stopped", "latency_ms") == (*recorded, True, None)


@SHAPES
def test_an_approved_call_runs_once_and_counts_as_a_hand_over(lab, shape):
    ran, asked = [], []
    function, finish = shaped(shape, ran)

    async def approver(tool, arguments):
        asked.append((tool, arguments))
        return True

    tool = ops.gateway(function, name="pay", permission="require_approval", approver=approver, returns="paid")
    with lab.task("pay"):
        assert finish(tool(9)) == {"paid": 9}
    assert (ran, asked) == ([9], [("pay", {"amount": 9})])
    assert last(lab, "approval", "stopped", "missing_fields") == ("approved", False, [])
    assert lab.tasks().select("status", "handed_over").row(0) == ("completed", True)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"permission": lambda arguments: None}, al.InputError),
        ({"permission": lambda arguments: True}, al.InputError),
        ({"permission": lambda arguments: arguments["typo"]}, KeyError),
        ({"permission": "require_approval", "approver": lambda *_: 1 / 0}, ZeroDivisionError),
    ],
)
def test_a_broken_policy_lets_nothing_through(options, error):
    ran = []
    with pytest.raises(error):
        ops.gateway(ran.append, **options)(1)
    assert not ran


def test_the_policy_sees_default_values():
    def pay(amount=1000):
        raise AssertionError

    with pytest.raises(ops.NotPermittedError):
        ops.gateway(pay, permission=lambda arguments: "deny" if arguments.get("amount", 0) > 5 else "allow")()


def test_waiting_for_approval_leaves_the_event_loop_free():
    answered = threading.Event()
    function, _ = shaped("coroutine", [])
    tool = ops.gateway(function, permission="require_approval")

    async def main():
        asyncio.get_running_loop().call_later(0.01, answered.set)
        with approvals(lambda *_: answered.wait(20)):
            return await tool(1)

    assert asyncio.run(main()) == {"paid": 1}


@pytest.mark.parametrize("approved", [True, False])
def test_the_chat_asks_for_the_approval(lab, approved):
    ran = []

    @ops.gateway(permission="require_approval")
    def pay(amount: int):
        ran.append(amount)
        return "paid"

    with Endpoint(call("pay", amount=9), "Done.") as endpoint:
        turn = lab.agent("payer", model=endpoint.model(), tools=[pay]).conversation().send("Pay 9")
        turn.wait(60)
        assert (turn.approval.tool, ran) == ("pay", [])
        turn.approve(approved)
        list(turn)
        told = endpoint.requests[-1]["messages"][-1]["content"]
    assert ran == [9] * approved
    assert told == "paid" if approved else "which was refused" in told
    assert last(lab, "approval") == ("approved" if approved else "refused",)


@dataclasses.dataclass
class Supplier:
    name: str
    frozen: bool


@pytest.mark.parametrize(
    ("result", "missing"),
    [
        ({"name": "", "frozen": False, "bank": {"account": 0}}, []),
        ({"name": "a", "frozen": None, "bank": {}}, ["frozen", "bank.account"]),
        (json.dumps({"name": "a", "bank.account": 1}), ["frozen"]),
        (Supplier("a", True), ["bank.account"]),
        ([{"name": "a", "frozen": 1, "bank": [{"account": 1}]}, {"name": "b", "bank": []}], ["frozen"]),
        ([], []),
        (None, ["name", "frozen", "bank.account"]),
        ({"error": "no such supplier"}, None),
    ],
)
def test_missing_fields(lab, result, missing):
    with lab.record():
        assert ops.gateway(lambda: result, returns=["name", "frozen", "bank.account"])() is result
    assert last(lab, "missing_fields") == (missing,)


class ApiError(Exception):
    status_code = 503


@pytest.mark.parametrize(
    ("outcome", "code"),
    [
        (ApiError(), "503"),
        (TimeoutError(), "TimeoutError"),
        ({"error": {"code": "E_LOCKED"}}, "E_LOCKED"),
        ("Error: no such disk", "error"),
        ({"error": None, "code": 200}, None),
    ],
)
def test_error_codes(lab, outcome, code):
    def tool():
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    with lab.record():
        try:
            assert ops.gateway(tool)() is outcome
        except (ApiError, TimeoutError) as error:
            assert error is outcome  # noqa: PT017
    assert last(lab, "error_code") == (code,)


def test_raw_values_and_the_key_can_stay_off_the_disk(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTLAB_HASH_KEY", "a-very-private-word")

    @ops.gateway(raw=False, returns="grade")
    @al.trace(kind="tool", name="payroll")
    def salary(person, year):
        if year < 2000:
            raise LookupError(f"no pay for {person}")
        return {person: 73519}

    with lab.record():
        salary("Wang Fang", 2025)
        salary(year=2025, person="Wang Fang")
        with pytest.raises(LookupError, match="Wang Fang"):
            salary("Wang Fang", 1999)
    calls = lab.tool_calls()
    assert lab.spans()["name"].to_list() == ["payroll"] * 3
    assert calls.select("parameters", "response", "error_code", "missing_fields").gather([0, 2]).rows() == [
        ("person=<text of 9>, year=<number>", None, "LookupError", None),
        ("person=<text of 9>, year=<number>", "<object of 1>", None, ["grade"]),
    ]
    failed, second, first = calls["parameters_hash"]
    assert failed != second == first == ops.parameters_hash({"person": "Wang Fang", "year": 2025})
    assert first != ops.parameters_hash({"person": "Wang Fang", "year": 2025}, key="another")
    lab.export(tmp_path / "out.jsonl", format="otlp")
    written = bytes_on_disk(lab) + (tmp_path / "out.jsonl").read_bytes()
    assert not any(text in written for text in (b"Wang Fang", b":73519", b"a-very-private-word"))


def test_credentials_in_a_summary_are_masked(lab):
    with lab.record():
        ops.gateway(lambda password, api_key: {"secret": "open sesame"})(password=918273645, api_key="hunter")
    assert not any(text in bytes_on_disk(lab) for text in (b"918273645", b"hunter", b"open sesame"))


def test_wrapping_keeps_other_decorators_policies_and_bound_values():
    seen = []

    @al.trace(kind="tool")
    def orders(user: str, limit: int):
        """List orders."""
        return user

    @functools.wraps(orders)
    def audited(*args):
        seen.append(args)
        return orders(*args)

    assert (ops.gateway(audited)("ana", 1), seen) == ("ana", [("ana", 1)])
    with pytest.raises(ops.NotPermittedError):
        ops.gateway(ops.gateway(orders, permission="deny"))("ana", 1)
    bound = Tool(ops.gateway(functools.partial(orders, user="ana")))
    assert (bound.name, bound.description, [*bound.parameters["properties"]]) == (
        "orders",
        "List orders.",
        ["limit"],
    )
    described = ops.gateway(Tool(orders, name="list_orders", description="Mine"), permission="deny")
    assert described.description == "Mine"
    with pytest.raises(ops.NotPermittedError, match="list_orders"):
        described(user="ana", limit=1)


def test_the_policy_goes_with_the_tool_to_a_worker():
    copy = cloudpickle.loads(cloudpickle.dumps(ops.gateway(lambda: 1, permission="deny")))
    with pytest.raises(ops.NotPermittedError):
        copy()


def test_an_injected_result_is_checked_for_missing_fields(lab):
    supplier = ops.gateway(lambda: {"frozen": True}, name="supplier", returns="frozen")
    case = {"question": "q", "faults": [{"tool": "supplier", "result": {"name": "a"}}]}
    lab.evaluate(lambda question: supplier(), [case])
    assert last(lab, "missing_fields") == (["frozen"],)


def test_a_replay_asks_nobody_and_runs_nothing(lab):
    ran = []
    pay = ops.gateway(shaped("plain", ran)[0], permission="require_approval")
    agent = lab.agent("payer", lambda question: str(pay(9)))
    with approvals(lambda *_: True):
        answer = agent("Pay 9")
    assert lab.replay(lab.traces()["trace_id"].item(), agent).answer == answer
    assert ran == [9]


def test_awkward_values_reach_the_tool_and_are_recorded(lab):
    class Broken:
        def model_dump(self, **options):
            raise RuntimeError

    circle = []
    circle.append(circle)
    values = [Broken(), circle, "ok\ud83d\0", float("nan"), 2**200, {(1, 2): b"x"}, iter([1])]
    echo = ops.gateway(lambda value: value, returns="a.b")
    with lab.task("job\ud83d", fields={"n": float("nan")}):
        assert all(echo(value) is value for value in values)
    assert next(values[-1]) == 1
    assert lab.tool_calls()["parameters_hash"].n_unique() == len(values)
    assert lab.tasks().select("task_type", "fields", "incomplete_results").row(0) == (
        "job\ufffd",
        {"n": "NaN"},
        len(values),
    )


def test_another_policy_is_another_version_of_the_agent(lab):
    def pay(dollars: float) -> str:
        return "paid"

    def over(limit):
        return lambda arguments: "deny" if arguments["dollars"] > limit else "allow"

    with Endpoint() as endpoint:
        numbers = [
            lab.agent(
                "buyer", model=endpoint.model(), tools=[ops.gateway(pay, permission=rule)]
            ).config.number
            for rule in ("allow", "deny", "deny", over(500), over(50))
        ]
    assert numbers == [1, 2, 2, 3, 4]
