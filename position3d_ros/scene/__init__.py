"""What is worked out once per cloud: where things are, and what they look like."""
