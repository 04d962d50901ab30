"""Serves an agent over MCP. It can look, draft and plan, and can make nothing run."""
