"""The built-in tools. A crew finds them through the entry point `moot.tools`."""
