"""Grading a whole class: from a download to a gradebook."""
