"""What the colours of a bright-field image say about its stains."""
