from . import operations as operations, stats as stats, widgets as widgets
from .agents import Agent as Agent, AgentConfig as AgentConfig, mcp_tools as mcp_tools
from .analysis.gate import GateError as GateError
from .analysis.replay import ReplayError as ReplayError
from .errors import (
    AgentlabError as AgentlabError,
    AgentlabWarning as AgentlabWarning,
    InputError as InputError,
    MissingExtraError as MissingExtraError,
    ModelError as ModelError,
    NotFoundError as NotFoundError,
    ReadOnlyError as ReadOnlyError,
    StoreError as StoreError,
)
from .evaluation import (
    Case as Case,
    Dataset as Dataset,
    Policy as Policy,
    Run as Run,
    Score as Score,
    Scorer as Scorer,
    scorer as scorer,
    scorers as scorers,
)
from .lab import Lab as Lab
from .models import Model as Model
from .privacy import Privacy as Privacy
from .records.assessment import Assessment as Assessment
from .records.span import Span as Span
from .records.trace import Trace as Trace
from .tracing import current_span as current_span, in_context as in_context, span as span, trace as trace
