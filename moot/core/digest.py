"""The short hash behind ids and fingerprints. Stores hold its values, so it never changes."""

from hashlib import blake2b


def digest(*parts: object) -> str:
    """Sixteen hex digits that stand for these values."""
    return blake2b(repr(parts).encode(errors="replace"), digest_size=8).hexdigest()
