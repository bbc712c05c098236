"""A conversation with an agent."""
