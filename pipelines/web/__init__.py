"""The HTTP interface, the console and the public site, and their server."""
