"""Give rough estimates of the time that a baseline takes to fit, for scheduling."""

FIXED_SECONDS = 0.02
SECONDS_PER_TOKEN = 2e-7
