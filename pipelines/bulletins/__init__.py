"""The daily bulletin: its guidance, its draft, its publication and its scores."""
