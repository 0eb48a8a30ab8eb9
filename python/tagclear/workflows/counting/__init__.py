"""The `count` command, which summarizes reads or tracks over regions."""
