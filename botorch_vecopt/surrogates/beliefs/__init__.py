"""What is known about the arms of a domain."""
