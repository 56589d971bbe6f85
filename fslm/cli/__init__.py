"""The fslm command."""
