"""A project's YAML files, read into the model."""
