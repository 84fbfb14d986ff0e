"""Writing a trained model or a torch module as an agent file."""
