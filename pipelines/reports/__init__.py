"""HTML pages, figures and text, rendered from typed results."""
