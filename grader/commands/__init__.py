"""What each command does with its arguments, by who runs it. Each returns its exit code."""
