"""Who owns each process, the conflicts over it, and moving it from one source to another."""
