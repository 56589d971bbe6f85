"""The C training kernels, and how they are found and loaded."""
