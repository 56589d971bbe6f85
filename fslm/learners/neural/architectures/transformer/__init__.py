"""The paper's GPT-2."""
