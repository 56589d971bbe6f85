"""Ways to train a network. All run the same experiment."""
