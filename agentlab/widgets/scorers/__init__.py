"""The saved scorers."""
