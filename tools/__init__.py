"""The built-in tools. They use only Moot's public API, and a crew finds them through the entry point `moot.tools`."""
