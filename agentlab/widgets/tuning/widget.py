"""The `Tuning` widget."""

import threading
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from agentlab.analysis.measures import OVERALL
from agentlab.errors import InputError
from agentlab.progress import followed
from agentlab.tuning import Trial
from agentlab.widgets.base import in_background, static
from agentlab.widgets.base.values import preview
from agentlab.widgets.chat.widget import Chat
from agentlab.widgets.deck.reviewing import card_view
from agentlab.widgets.tuning.pairs import PAGE, Choosing

_DIFF_LINES = 300
_CHANGED_CASES = 20
_PAUSE = 0.1  # seconds between reports of progress


class Tuning(Choosing):
    """Tune an agent in five steps: reference Q&A, review, Q&A check, guidelines, and a checked update.

    Args:
        tuning: From `lab.tune(...)`.
        author: Whose reviews they are; the system's user name by default.
        language: `"en"` or `"zh"`; by default the browser's.
    """

    _script = Path(__file__).with_name("tuning.js")

    @cached_property
    def chat(self) -> Chat:
        """The chat preview that the last step opens."""
        return Chat(self.tuning.agent, author=self.author, language=self._language or None)  # type: ignore[arg-type]

    @cached_property
    def _stop(self) -> threading.Event:
        return threading.Event()

    def _snapshot(self) -> dict[str, Any]:
        tuning = self.tuning
        return {
            "name": tuning.agent.name,
            "version": tuning.agent.config.number,
            "pairs": len(tuning.pairs),
            "reviews": tuning.reviews()["teaches"].sum(),
        }

    def _on_refresh(self) -> None:
        self._publish()

    # Q&A check

    def _on_search(self, text: str, reviewed: bool | None, offset: int) -> dict[str, Any]:
        found = self.tuning.search(text, reviewed=reviewed)
        offset = min(offset, max(found.height - 1, 0) // PAGE * PAGE)
        rows = [
            row | {"question": preview(row["question"], 200), "expected": preview(row["expected"] or "", 200)}
            for row in found.slice(offset, PAGE).to_dicts()
        ]
        return {"rows": rows, "offset": offset, "size": PAGE, "total": found.height}

    def _on_detail(self, case_id: str) -> dict[str, Any]:
        return card_view(self.tuning.detail(case_id, wait=False))

    # Guidelines and instructions

    def _on_guidelines(self) -> dict[str, Any]:
        tools = list(self.tuning.agent.config.tool_descriptions)
        rules = self.tuning.guidelines().to_dicts()
        shown = [rule | {"questions": [preview(text, 80) for text in rule["questions"]]} for rule in rules]
        return {"rules": shown, "tools": tools}

    @in_background
    def _on_propose(self) -> None:
        with followed(lambda _title, done, total: self._emit("drafting", {"done": done, "total": total})):
            self.tuning.propose()

    def _on_decide(self, guideline_id: str, decision: Literal["accept", "reject", "delete"]) -> None:
        tuning = self.tuning
        {"accept": tuning.accept, "reject": tuning.reject, "delete": tuning.delete_guideline}[decision](
            guideline_id
        )

    def _on_write_guideline(self, guideline_id: str | None, text: str, scope: str, tool: str) -> None:
        if guideline_id:
            self.tuning.edit_guideline(guideline_id, text, scope=scope, tool=tool)
        else:
            self.tuning.add_guideline(text, scope=scope, tool=tool or None)

    def _on_instructions(self, **edits: str) -> dict[str, Any]:
        instructions = self.tuning.instructions
        instructions.edit(**edits)
        return {"goal": instructions.goal, "style": instructions.style, "locked": instructions.locked}

    def _on_lock(self, part: str, locked: bool) -> None:
        instructions = self.tuning.instructions
        (instructions.lock if locked else instructions.unlock)(part)

    # Save and update

    def _on_diff(self) -> dict[str, Any]:
        plan = self.tuning.diff()
        parts = {
            part: {
                "lines": [preview(line, 1000) for line in lines[:_DIFF_LINES]],
                "more": max(len(lines) - _DIFF_LINES, 0),
                **{name: sum(line.startswith(sign) for line in lines) for name, sign in _SIGNS.items()},
            }
            for part, lines in plan.changes.items()
        }
        return {
            "digest": plan.after.digest if plan else None,
            "parts": parts,
            "withoutExample": len(plan.without_example),
            "updates": self.tuning.updates().to_dicts(),
        }

    @in_background
    def _on_trial(self) -> dict[str, Any]:
        return self._stoppable(lambda: {"applied": False, "trial": _trial_view(self.tuning.trial())})

    @in_background
    def _on_apply(self, digest: str, check: bool, force: bool, tag: str) -> dict[str, Any]:
        if self.tuning.diff().after.digest != digest:
            raise InputError("More feedback has come in; read the new diff first.")

        def apply() -> dict[str, Any]:
            outcome = self.tuning.apply(check=check, force=force, version=tag.strip() or None)
            trial = outcome.trial and _trial_view(outcome.trial)
            return {"applied": outcome.applied, "version": outcome.version, "trial": trial}

        return self._stoppable(apply)

    def _on_stop(self) -> None:
        self._stop.set()

    def _stoppable(self, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        sent = 0.0

        def follow(run: str, done: float, total: float | None) -> None:
            nonlocal sent
            if self._stop.is_set():
                raise KeyboardInterrupt
            if time.monotonic() - sent > _PAUSE:
                sent = time.monotonic()
                self._emit("trial", {"candidate": run.endswith("new"), "done": done, "total": total})

        self._stop.clear()
        try:
            with followed(follow):
                return work()
        except KeyboardInterrupt:
            return {"applied": False, "stopped": True, "trial": None}

    def _on_rollback(self) -> int:
        return self.tuning.rollback().number

    def _on_chat(self) -> str:
        return f"anywidget:{self.chat.model_id}"

    def _static(self) -> str:
        rules = self.tuning.guidelines().select("text", "scope", "state").rows()
        headers = [self._t("Guideline", "准则"), self._t("Scope", "适用范围"), self._t("State", "状态")]
        return self._static_deck() + static.table(headers, rules)

    def __repr__(self) -> str:
        return repr(self.tuning)


_SIGNS = {"added": "+", "removed": "-"}


def _trial_view(trial: Trial) -> dict[str, Any]:
    view = {"verdict": trial.verdict, "refused": trial.refused, "message": trial.message}
    if (comparison := trial.comparison) is None:
        return view | {"rows": [], "cases": []}
    rows = [
        {
            "name": row.measure.name,
            "scorer": row.measure.scorer,
            "graded": row.measure.graded,
            "approved": approved,
        }
        | {name: getattr(row, name) for name in ("baseline", "candidate", "fixed", "broken", "verdict")}
        | {name: getattr(row.change, name) for name in ("low", "high", "n")}
        for approved, group in enumerate((comparison.rows, comparison.taught_rows))
        for row in group
        if row.change.n and row.measure != OVERALL
    ]
    changed = [
        case
        for case in comparison.cases.to_dicts()
        if case["change"] in ("broken", "fixed") or case["case_id"] in trial.vetoes
    ]
    changed.sort(key=lambda case: case["case_id"] not in trial.vetoes)
    cases = [
        {"question": preview(case["question"], 200), "traceId": case["candidate_trace_id"]}
        | {"change": "vetoed" if case["case_id"] in trial.vetoes else case["change"]}
        | {side: preview(case[f"{side}_answer"] or case[f"{side}_error"] or "", 300) for side in _SIDES}
        for case in changed[:_CHANGED_CASES]
    ]
    return view | {"rows": rows, "cases": cases, "moreCases": len(changed) - len(cases)}


_SIDES = ("baseline", "candidate")
