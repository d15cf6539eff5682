"""These programs run beside the node to demonstrate, diagnose, test and stress it."""
