"""Coverage-guided fuzzing of each parser: `make fuzz`, or `python -m tests.fuzz SECONDS [TARGET...]`."""
