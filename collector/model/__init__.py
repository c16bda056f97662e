"""Plain data and its rules: records, cores, run names, filters and labels."""
