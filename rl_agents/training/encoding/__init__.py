"""From observations to what an algorithm takes: a table's row (`rows`), or features (`features`)."""
