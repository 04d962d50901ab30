"""A project's YAML files, read into the model; and the plain I/O that the layers above share."""
