"""What a study learns: languages, and the families that list them."""
