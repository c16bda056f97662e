"""Records to answers: where a kernel is wrong, stuck or slow.

`Where` and `Timing` take one run's records as they come, in bounded memory, so they serve live streams too. Every
result is plain data that JSON can carry.
"""
