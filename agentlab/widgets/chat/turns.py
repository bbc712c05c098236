"""A turn in the form that `turn.js` draws."""

from functools import lru_cache
from typing import Any

from agentlab.agents import Step, Turn
from agentlab.widgets.base.errors import in_both
from agentlab.widgets.base.markdown import to_html
from agentlab.widgets.base.values import Values

_STEPS = 200  # the newest; the trace has them all

# Finished answers are sent again with each new turn.
_html = lru_cache(maxsize=256)(to_html)


def turn_view(turn: Turn, values: Values) -> dict[str, Any]:
    """A turn without the payloads of its steps, which are fetched when one is opened."""
    state, answer, approval, steps = turn.state, turn.answer, turn.approval, _steps(turn.steps)
    return {
        "question": turn.question,
        "state": state,
        "answer": answer,
        "html": to_html(answer) if state == "running" else _html(answer),
        "error": in_both(turn.error),
        "traceId": turn.trace_id,
        "steps": steps[-_STEPS:],
        "earlierSteps": max(0, len(steps) - _STEPS),
        "approval": approval
        and {
            "id": approval.approval_id,
            "tool": approval.tool,
            "reason": approval.reason,
            "arguments": values.show(approval.arguments),
        },
    }


def _steps(steps: list[Step]) -> list[dict[str, Any]]:
    """The steps worth a line. Those inside a framework's wrapper take its place."""
    parents = {step.parent_id for step in steps}
    stand_ins: dict[str | None, str | None] = {}
    shown = []
    for step in steps:
        parent = stand_ins.get(step.parent_id)
        is_wrapper = step.kind == "chain" and step.step_id in parents
        is_silent = step.kind == "llm" and not (step.reasoning or step.text)
        stand_ins[step.step_id] = parent if is_wrapper or step.kind == "llm" else step.step_id
        if not (is_wrapper or is_silent):
            shown.append(
                {
                    **{name: getattr(step, name) for name in ("kind", "name", "state", "error", "reasoning")},
                    "id": step.step_id,
                    "parent": parent,
                    "duration": step.duration_ms,
                    "html": _html(step.text),
                }
            )
    return shown
