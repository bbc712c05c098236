"""The weekly review, with the actions of its owner."""
