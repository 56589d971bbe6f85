"""Tables, figures and the page. It gives bytes, and knows nothing of the store."""
