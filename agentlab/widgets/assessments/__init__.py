"""Cards and forms for assessments, and the labelling pass."""
