"""Builds the guests, runs the suites on them, and reports. `suites` says how to add a row."""
