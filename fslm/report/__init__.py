"""The results table, regressions, figures and report."""
