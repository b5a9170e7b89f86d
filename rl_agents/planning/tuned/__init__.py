"""The fast path of `method="auto"`. It only proposes values."""
