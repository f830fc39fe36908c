"""Runs the learner's file in another process, from which only plain data comes back."""
