"""Comparisons, trace diffs, causes of failure, trends and gates."""
