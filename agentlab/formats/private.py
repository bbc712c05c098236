"""Privacy for the rows of the trace list."""

lazy import polars as pl

from agentlab.privacy import Privacy


def private_frame(frame: pl.DataFrame, privacy: Privacy) -> pl.DataFrame:
    """The trace list, with a column for each label, as it may be shared."""

    def changed(column: pl.Series) -> pl.Series:
        name, values = column.name, column.to_list()
        if name in ("user_id", "session_id"):
            kept = [value and privacy.person(value) for value in values]
        elif column.dtype == pl.String and name != "name" and not name.startswith("tags."):
            kept = [value and privacy.text(value) for value in values]
        else:
            kept = [privacy.leaf(name, value) for value in values]
        return column if kept == values else pl.Series(name, kept, pl.String, strict=False)

    named = ("request", "response", "name", "user_id", "session_id")
    return frame.with_columns(changed(frame[name]) for name in frame.columns if name in named or "." in name)
