"""Each question from its input to its result, for the commands and for Python alike."""
