"""Control with a table of Q-values. `base.TabularAgent` holds the table and explores."""
