"""The public site: its files, rendered from released content only."""
