"""Maps: one scene, drawn as SVG for the pages and with Matplotlib for the analyses."""
