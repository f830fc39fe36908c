"""One renderer per format. Each is a function of the result record alone."""
