"""The course's autograder. docs/design.md is a map of this package."""

__version__ = "0.1.0"
