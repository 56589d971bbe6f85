"""Speed as a ratio to a fair baseline, measured in the same run."""
