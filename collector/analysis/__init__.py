"""Records to answers: where a kernel is wrong, stuck or slow. See `question`."""
