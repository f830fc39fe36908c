"""What leaves the instructor's checkout: starters, the students' repository, and bundles."""
