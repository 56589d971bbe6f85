"""The torch modules. Settings live apart from them, so that planning needs no torch."""
