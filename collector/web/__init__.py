"""The page: the commands' readers and questions, kept open, and a browser that shows their results.

files or stores -> Library (the jobs) -> Recording (one that is open) -> Feed (one for each browser) -> static/
"""
