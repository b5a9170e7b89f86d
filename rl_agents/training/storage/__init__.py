"""An agent's file: `agent_file` writes and reads it, and `format_1` and `format_2` bring older ones up to date."""
