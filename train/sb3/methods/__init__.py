"""What the hooks of `IPPO` work with: minibatches, policy copies and saved state."""
