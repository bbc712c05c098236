"""The exceptions and the warning that agentlab raises."""


class AgentlabError(Exception):
    """Base of every error that agentlab raises on purpose."""


class InputError(AgentlabError, ValueError):
    """A bad argument or file. The message names the value, what was expected and the fix."""


class NotFoundError(InputError, LookupError):
    """An id, name or tag that the lab does not hold."""


class StoreError(AgentlabError):
    """The lab folder cannot be read or written."""


class ReadOnlyError(StoreError, PermissionError, ValueError):
    """A write to a lab that is open for reading only."""


class ModelError(AgentlabError):
    """A model call that failed for good."""


class MissingExtraError(AgentlabError, ImportError):
    """A feature whose optional dependencies are not installed."""

    @classmethod
    def of(cls, feature: str, extra: str) -> MissingExtraError:
        return cls(
            f'{feature} needs the `{extra}` extra. In your clone of agentlab: pip install ".[{extra}]"'
        )


class AgentlabWarning(UserWarning):
    """Something the user should know that does not stop the work."""
