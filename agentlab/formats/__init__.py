"""One module per outside format, each turning it into records and back."""
