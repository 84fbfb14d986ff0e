"""Small networks, traced once and then run by compiled code, forward and backward."""
