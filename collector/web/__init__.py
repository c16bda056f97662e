"""The dashboard: a subscriber like any other, a bounded picture of what it has read, and a page that shows it.

broker -> Fleet (a Run for each device of each job) -> Feed (one for each browser) -> static/
"""
