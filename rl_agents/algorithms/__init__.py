"""One short file for each algorithm, to hold beside the book."""
