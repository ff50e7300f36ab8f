"""The pretrained sequence model: its inputs, its layers, its optimiser and its weights."""
