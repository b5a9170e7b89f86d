"""The methods as books state them. Start with `value_iteration`."""
