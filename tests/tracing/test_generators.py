import asyncio
import gc

import pytest

import agentlab as al


@al.trace(kind="tool")
def tool():
    pass


@al.trace
def consumer_call():
    pass


@al.trace(name="stream")
def stream():
    with al.span("inner"):
        yield "甲"
        tool()
    yield "乙"


@al.trace(name="stream")
async def async_stream():
    with al.span("inner"):
        yield "甲"
        await asyncio.sleep(0)
        tool()
    yield "乙"


def consume(stop):
    for _ in stream():
        consumer_call()
        if stop:
            break


def consume_async(stop):
    async def run():
        async for _ in async_stream():
            consumer_call()
            if stop:
                break

    asyncio.run(run())


@pytest.mark.parametrize("read", [consume, consume_async])
def test_a_generator_owns_its_calls_and_not_its_consumers(lab, shapes, only, read):
    with lab.record(), al.span("root"):
        read(stop=False)
    assert shapes() == [["root", " stream", "  inner", "   tool", " consumer_call", " consumer_call"]]
    [span] = only().find(name="stream")
    assert span.outputs == "甲乙"
    assert span.end_ns >= only().find(name="consumer_call")[-1].end_ns


@pytest.mark.parametrize("read", [consume, consume_async])
def test_an_early_stop_keeps_what_was_yielded(lab, only, read, caplog):
    with lab.record(), al.span("root"):
        read(stop=True)
    [span] = only().find(name="stream")
    assert (span.outputs, span.attributes) == ("甲", {"agentlab.stopped": True})
    assert span.state == only().state == "OK"
    assert not caplog.records


def test_a_generator_still_open_when_the_loop_ends_is_closed_once(lab, only, caplog):
    held = async_stream()

    async def start():
        await anext(held)

    with lab.record():
        asyncio.run(start())
    assert (only().state, only().response, caplog.records) == ("OK", "甲", [])


def test_send_throw_and_return_pass_through(lab, only):
    @al.trace
    def echo():
        try:
            yield [(yield 1)]
        except KeyError:
            yield "caught"
        return "done"

    with lab.record():
        generator = echo()
        assert [next(generator), generator.send(2), generator.throw(KeyError())] == [1, [2], "caught"]
        with pytest.raises(StopIteration, match="done"):
            next(generator)
    assert only().root.outputs == [1, [2], "caught"]


def test_an_abandoned_block_does_not_disturb_later_spans(lab, shapes):
    def untraced():
        with lab.record(version="abandoned"), al.span("abandoned"):
            yield

    with lab.record():
        with lab.record(), al.span("first"):
            generator = untraced()
            next(generator)
        with al.span("second"):
            del generator
            gc.collect()
            tool()
    assert shapes() == [["first", " abandoned"], ["second", " tool"]]
    assert lab.traces()["version"][0] is None
