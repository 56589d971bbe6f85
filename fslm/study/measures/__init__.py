"""What a study measures of each model. One file for each: its key, its columns, its figure."""
