"""KL, equivalence and floors: what can be said of one language model beside another."""
