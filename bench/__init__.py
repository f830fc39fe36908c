"""Measurements. docs/speed.md and docs/accuracy.md hold the figures."""
