"""The request and reply formats that providers speak."""
