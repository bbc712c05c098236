"""The five steps of tuning."""
