"""The five papers' analyses. `run.run_analysis` is the entry point.

Each method has a module with `add_sections(page, selection)`, which computes its tables and findings, and a
`*_figures` module, which only draws.
"""
