"""The reader's side: every collector's records, in order and once each."""
