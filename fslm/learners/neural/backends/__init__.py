"""Ways to take the loop's steps. None of them knows any one architecture."""
