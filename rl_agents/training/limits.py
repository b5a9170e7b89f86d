"""How large an agent's arrays may be."""

MAX_TABLE_ENTRIES = 100_000_000
NEVER = 2**62  # a count of steps that no run reaches


def check_table_size(what: str, entries: int) -> None:
    if entries > MAX_TABLE_ENTRIES:
        raise ValueError(f"{what} would have {entries:,} entries, above the limit of {MAX_TABLE_ENTRIES:,}")
