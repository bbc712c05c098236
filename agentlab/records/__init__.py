"""Typed values and their limits. Nothing here touches the disk."""
