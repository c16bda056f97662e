"""Console text: what the runtime prints to a job's stdout, among the host's own lines.

    decoder ─── screen ─── prefixes ─── reader ─── process ─┬─ section: whose lines these are
    (lines)     (tidy)     (by rank)   (markers)   (the rest) └─ values, tiles: a tensor's numbers

A record holds only what the text tells. A line that nothing claims is kept, as a printf with no core.
"""
