"""The operational record of a trace, for `records.js`."""

from typing import TYPE_CHECKING

from agentlab.operations.records import record_of
from agentlab.records.trace import Trace

if TYPE_CHECKING:
    from agentlab.operations.cards import Card


def record_cards(trace: Trace) -> "list[Card]":
    """A card for each record, with the rejections first."""
    # Most traces have neither, and should not wait for the import.
    if not any(map(record_of, trace.spans)) and all(each.name != "accepted" for each in trace.assessments):
        return []
    from agentlab.operations.cards import cards

    return sorted(cards(trace), key=lambda card: card.kind != "rejection")
