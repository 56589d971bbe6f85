"""Users' own code as a learner."""
