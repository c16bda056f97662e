"""A simulated device and vendor runtime, for the demo, tests and benchmarks.

It shares no code with the decoder, so that a misreading of the format on one side shows up as a disagreement.
"""
