"""JMnorm and the normalizations that it is compared with, on arrays."""
