"""The declaration of every user option: type, default and help text."""
