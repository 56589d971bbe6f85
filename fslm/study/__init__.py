"""What a study makes, with no word of how it is run."""
