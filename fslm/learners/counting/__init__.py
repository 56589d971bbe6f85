"""Learners that count, and the yardsticks."""
