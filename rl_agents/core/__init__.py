"""What the rest is built from: compiling, configs, schedules, features and buffers."""
