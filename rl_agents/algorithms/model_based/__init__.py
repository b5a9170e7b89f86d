"""Planning with a model, which is learnt or given."""
