"""The paper's LSTM."""
