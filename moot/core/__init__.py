"""The vocabulary that every other package shares: messages, labels, errors, results, step paths and templates."""
