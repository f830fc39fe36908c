"""Experiments that go with the lessons. They are shown, never graded."""
