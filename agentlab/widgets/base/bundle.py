"""Joins a widget's JavaScript modules and style sheets, so that installing needs no build step.

The browser loads a widget from a blob, where relative imports cannot be resolved. Each module
therefore becomes a function that returns its exports. Modules may use `import { a, b } from
"./file.js"` and put `export` before a `const`, `class` or `function`; the entry module has the
default export. A `.css` file with a module's name comes along with it.
"""

import json
import re
from functools import cache
from pathlib import Path

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "(\.[^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:const|class|function|async function) (\w+))", re.MULTILINE)
_COMMENT = re.compile(r"^ */\*\*(?:(?!\*/).)*\*/\n", re.MULTILINE | re.DOTALL)
_THEME = Path(__file__).with_name("theme.css")


@cache
def bundle(entry: Path) -> str:
    """One ES module that holds `entry`, all that it imports, and their styles as `STYLES`."""
    names: dict[Path, str] = {}
    scripts: list[str] = []
    sheets = [_THEME]

    def include(path: Path) -> str:
        path = path.resolve()
        if path not in names:
            names[path] = f"module{len(names)}"
            source = _IMPORT.sub(
                lambda found: f"const {found[1].replace(' as ', ': ')} = {include(path.parent / found[2])};",
                _COMMENT.sub("", path.read_text(encoding="utf-8")),
            )
            exports = ", ".join(name for _, name in _EXPORT.findall(source))
            source = _EXPORT.sub(r"\1", source)
            wrapped = f"const {names[path]} = (() => {{\n{source}return {{ {exports} }};\n}})();"
            scripts.append(source if path == entry.resolve() else wrapped)
            sheets.append(path.with_suffix(".css"))
        return names[path]

    include(entry)
    styles = "".join(sheet.read_text(encoding="utf-8") for sheet in sheets if sheet.exists())
    return "\n".join([f"const STYLES = {json.dumps(styles)};", *scripts])
