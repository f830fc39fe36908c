"""Measurements of the grader and the engine. docs/speed.md and docs/accuracy.md hold the figures."""
