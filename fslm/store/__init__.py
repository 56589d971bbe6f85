"""Keys, stored files with their provenance, and the stamps of what is made from them."""
