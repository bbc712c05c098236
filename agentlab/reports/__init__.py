"""Plotly figures, and the blocks that make up a report, a notebook view and printed text."""
