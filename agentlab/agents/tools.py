"""Functions as tools that a model can call."""

import functools
import inspect
import json
import re
from collections.abc import Callable
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from agentlab import tracing
from agentlab.agents.calling import resolve
from agentlab.agents.config import ToolSpec, digest
from agentlab.errors import InputError
from agentlab.fingerprint import Fingerprint


class Tool:
    """A function with the name, description and parameters that a model is shown.

    `lab.agent` makes one of each plain function. Calling it runs the function as a tool span,
    which `tracing.intercept_tools` can stand in for, and blocks until the result is there.

    Args:
        function: Sync, async or a generator.
        name: The function's own by default.
        description: Its docstring by default.
        parameters: A JSON schema. By default it comes from the signature, and arguments are
            checked and converted to the annotated types.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(f"The tool {function!r:.80} is not callable; give a function or an agent.")
        inner = function.func if isinstance(function, functools.partial) else function
        self.function = function
        self.name = name or str(getattr(inner, "__name__", type(inner).__name__))
        if usable_name(self.name) != self.name:
            raise InputError(
                f"A model cannot call a tool named {self.name!r}; use up to 64 of A-Z, 0-9, _ and -, "
                "as in al.agents.Tool(function, name='look_up')."
            )
        self.description = (inspect.getdoc(inner) or "") if description is None else description
        parameters = parameters or getattr(inner, "input_schema", None)  # an MCP tool brings its own
        self._typed = parameters is None
        self.parameters = self._schema() if parameters is None else parameters

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters, self._code())

    def parse(self, text: str) -> dict[str, Any]:
        """The keyword arguments for what a model wrote, or a `ValueError` that tells it what to mend."""
        arguments = json.loads(text.strip() or "{}")
        if not isinstance(arguments, dict):
            raise ValueError("The arguments must be a JSON object.")
        if not self._typed:
            return arguments
        try:
            checked = self._arguments.model_validate(arguments)
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise ValueError("; ".join(faults)) from None
        fields = self._arguments.model_fields
        given = {
            str(fields[key].alias): getattr(checked, key) for key in fields if key in checked.model_fields_set
        }
        return given | (checked.model_extra or {})

    def __call__(self, /, **arguments: Any) -> Any:
        # A function that is traced already makes its own span.
        traced = getattr(self.function, "span_kind", None) in ("tool", "retriever", "agent")
        function = self.function if traced else tracing.trace(self.function, name=self.name, kind="tool")
        return resolve(function(**arguments))

    @functools.cached_property
    def _arguments(self) -> type[pydantic.BaseModel]:
        parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        # What a partial has bound, such as the user's id, is not the model's to change.
        bound = getattr(self.function, "keywords", {})
        # Fields go by alias, as names such as `schema` and `json` are taken in a pydantic model.
        fields: dict[str, Any] = {
            f"field_{number}": (
                Any if p.annotation is p.empty else p.annotation,
                pydantic.Field(... if p.default is p.empty else p.default, alias=p.name),
            )
            for number, p in enumerate(parameters)
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name not in bound
        }
        takes_more = not bound and any(p.kind is p.VAR_KEYWORD for p in parameters)
        config = pydantic.ConfigDict(extra="allow" if takes_more else "forbid", coerce_numbers_to_str=True)
        return pydantic.create_model(self.name, __config__=config, **fields)

    def _schema(self) -> dict[str, Any]:
        try:
            schema = self._arguments.model_json_schema(schema_generator=_Untitled)
        except (pydantic.PydanticUserError, NameError, ValueError) as error:
            raise InputError(
                f"The parameters of the tool {self.name!r} have no JSON schema; give them plain types, "
                f"or bind them with functools.partial. ({str(error).splitlines()[0]:.150})"
            ) from None
        return {key: schema[key] for key in ("type", "properties", "required", "$defs") if key in schema}

    def _code(self) -> str:
        return code_of(self.function)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_arguments"}

    def __repr__(self) -> str:
        return f"Tool({self.name}({', '.join(self.parameters.get('properties', ()))}))"


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and cost tokens in every request."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def usable_name(name: str) -> str:
    """The nearest name that endpoints take for a tool."""
    usable = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    return usable if name.isascii() and len(usable) <= 64 else f"{usable[:50].strip('_')}_{digest(name)[:6]}"


def code_of(function: Callable[..., Any]) -> str:
    """A hash of a function's code and the constants it reads. Lists and dicts count as its data."""
    return Fingerprint(function, containers=False)()
