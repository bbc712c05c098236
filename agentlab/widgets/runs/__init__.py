"""The list of evaluation runs."""
