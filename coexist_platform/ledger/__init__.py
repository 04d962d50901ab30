"""What is known about tables outside their commits: holds, dead letters, cursors, erasures."""
