"""Networks: one training loop, the backends that take its steps, and the architectures."""
