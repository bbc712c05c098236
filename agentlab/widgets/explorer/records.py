"""The operational record of a trace, for `records.js`."""

from agentlab.operations.records import record_of
from agentlab.records.trace import Trace
lazy from agentlab.operations.cards import Card, cards


def record_cards(trace: Trace) -> list[Card]:
    """A card for each record, with the rejections first."""
    # Most traces have neither, and should not wait for the import.
    if not any(map(record_of, trace.spans)) and all(each.name != "accepted" for each in trace.assessments):
        return []
    return sorted(cards(trace), key=lambda card: card.kind != "rejection")
