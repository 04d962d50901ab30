"""Tables with several sources: ownership, echoes and conflicts."""
