"""Which devices and machines train, and what they must agree on."""
