import ast
import re
from pathlib import Path

import agentlab as al

ROOT = Path(__file__).parents[1]


def names_outside_annotations(node):
    if isinstance(node, ast.Name):
        yield node.id
    annotations = [getattr(node, field, None) for field in ("annotation", "returns")]
    for child in ast.iter_child_nodes(node):
        if child not in annotations:
            yield from names_outside_annotations(child)


def test_imports_follow_the_order_in_the_architecture_page():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
    order = re.findall(r"\w+", " ".join(rows))
    backwards = []
    for path in (ROOT / "agentlab").rglob("*.py"):
        part = path.relative_to(ROOT / "agentlab").parts[0].removesuffix(".py")
        tree = ast.parse(path.read_text("utf-8"))
        used = set(names_outside_annotations(tree))
        for node in ast.walk(tree) if not part.startswith("__") else ():
            if isinstance(node, ast.ImportFrom) and re.match(r"agentlab\b(?!\.reports\.blocks)", node.module):
                for other in node.module.split(".")[1:2] or [name.name for name in node.names]:
                    display = other in ("reports", "widgets") and node.is_lazy
                    type_only = node.is_lazy and used.isdisjoint(name.name for name in node.names)
                    if other in order[order.index(part) + 1 :] and not (display or type_only):
                        backwards.append(f"{path.relative_to(ROOT)} imports {other}")
    assert backwards == []


def test_every_public_name_exists_and_is_in_the_reference():
    listed = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text("utf-8")))
    methods = [name for name in dir(al.Lab) if not name.startswith("_")]
    assert {*al.__all__, *al.widgets.__all__, *methods} - listed == set()
    assert all(getattr(module, name) for module in (al, al.widgets) for name in module.__all__)
