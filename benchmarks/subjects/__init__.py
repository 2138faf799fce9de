"""One module per subject. Its docstring is the heading, and its `measure(folder)` yields `Ratio`s."""
