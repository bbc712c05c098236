"""What was copied from traces into other records: test cases, an agent's examples, results on such cases.

A copy is any JSON object whose `trace_id` names the trace, in a record or in a file that a record lists.
"""

import re
from collections.abc import Set
from typing import Any

from agentlab.records.payload import from_json, to_json
from agentlab.store.catalog import Catalog
from agentlab.store.files import DIGEST, Files

_MENTION = re.compile(r'"trace_id":("(?:[^"\\]|\\.)*")')


class Copies:
    """The copies of some traces, in every version of every record.

    Attributes:
        sources: The traces that a record of no trace, such as a dataset or an agent, has copied.
        reruns: The traces whose own records hold a copy, as when an agent answered such a case.
    """

    def __init__(self, catalog: Catalog, files: Files, trace_ids: Set[str]) -> None:
        self._catalog, self._files, self._trace_ids = catalog, files, trace_ids
        self._spelt = {to_json(trace_id): trace_id for trace_id in trace_ids}
        self._in_file: dict[str, set[str]] = {}
        self._records: list[tuple[int, str]] = []
        self.sources: set[str] = set()
        self.reruns: set[str] = set()
        for seq, owner, body in catalog.run(
            "select seq, trace_id, body from records where body is not null "
            """and (trace_id is null or body like '%"trace_id":%"trace_id":%')"""
        ):
            found = self._mentioned(body)
            if owner is None:
                found = found.union(*map(self._mentioned_in_file, DIGEST.findall(body)))
                self.sources |= found
            if found and owner not in trace_ids:
                self._records.append((seq, body))
                self.reruns |= {owner} - {None}

    def erase(self) -> set[str]:
        """Take each copy out of its list, or else delete its record. Returns the files that they listed."""
        files = {
            digest: self._files.put(self._pruned(self._files.get(digest).decode()).encode())
            for digest, found in self._in_file.items()
            if found
        }
        for seq, body in self._records:
            pruned = DIGEST.sub(lambda found: files.get(found[0], found[0]), self._pruned(body))
            if self._mentioned(pruned):
                self._catalog.run("delete from records where seq = ?", [seq])
            else:
                self._catalog.run("update records set body = ? where seq = ?", [pruned, seq])
        return {digest for _, body in self._records for digest in DIGEST.findall(body)}

    def _mentioned(self, json_text: str) -> set[str]:
        return {self._spelt[spelt] for spelt in _MENTION.findall(json_text) if spelt in self._spelt}

    def _mentioned_in_file(self, digest: str) -> set[str]:
        if digest not in self._in_file:
            data = self._files.get(digest) if (self._files.folder / digest).exists() else b""
            self._in_file[digest] = self._mentioned(data.decode()) if data.startswith(b"[{") else set()
        return self._in_file[digest]

    def _pruned(self, json_text: str) -> str:
        def is_copy(item: Any) -> bool:
            source = item.get("trace_id") if isinstance(item, dict) else None
            return isinstance(source, str) and source in self._trace_ids

        def prune(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: prune(item) for key, item in value.items()}
            return [prune(item) for item in value if not is_copy(item)] if isinstance(value, list) else value

        return to_json(prune(from_json(json_text)))
