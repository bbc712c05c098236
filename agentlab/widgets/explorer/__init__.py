"""One trace: its overview, its span tree and each span."""
