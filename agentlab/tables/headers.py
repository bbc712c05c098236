"""Finding a column whatever its letter case, spacing or language."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from agentlab.errors import InputError

QUESTION_HEADERS = (
    *("question", "问题", "問題", "input", "问", "query", "prompt", "request", "questions", "inputs"),
    *("user_input", "提问", "用户问题", "输入", "q"),
)
EXPECTED_HEADERS = (
    *("expected", "expected_answer", "expected_response", "expected_output", "ground_truth", "reference"),
    *("reference_answer", "预期答案", "期望答案", "标准答案", "参考答案", "預期答案", "正确答案", "预期输出"),
    *("answer", "答案", "答", "回答", "answers", "target", "output", "a"),
)
"""Both in order of preference: beside `expected`, a column named `answer` is what an agent once said."""

_NOTE = re.compile(r"(?<=.)\([^()]*\)\W*$")
_FILLER = re.compile(r"[\W_]+")


def header_key(header: str) -> str:
    """What is left of a header without case, spacing, punctuation or a note such as "(required)"."""
    return _FILLER.sub("", _NOTE.sub("", unicodedata.normalize("NFKC", header))).casefold()


def find_column(columns: Iterable[str], names: Sequence[str]) -> str | None:
    """The column that goes by the first of `names` that any does."""
    keys = {column: header_key(column) for column in columns}
    for name in names:
        if name in keys and len(names) == 1:
            return name
        wanted = header_key(name)
        found = [column for column, key in keys.items() if key == wanted]
        if len(found) > 1:
            raise InputError(f"The columns {found} could each be the {names[0]}; rename all but one.")
        if found:
            return found[0]
    return None
