"""The Python interface: DataFrames or files in, labelled results out. `smogcast` exports its names."""
