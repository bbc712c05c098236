"""Tables in and out: csv, xlsx, JSON lines and frames, as people really save them."""

from agentlab.tables.cells import cell_text, is_frame
from agentlab.tables.headers import EXPECTED_HEADERS, QUESTION_HEADERS, find_column, header_key
from agentlab.tables.reading import MAX_BYTES, Table, read
from agentlab.tables.writing import write

__all__ = [
    "EXPECTED_HEADERS",
    "MAX_BYTES",
    "QUESTION_HEADERS",
    "Table",
    "cell_text",
    "find_column",
    "header_key",
    "is_frame",
    "read",
    "write",
]
