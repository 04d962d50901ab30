"""What is known about tables outside their commits: holds, dead letters, budgets, alerts."""
