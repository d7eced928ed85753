"""What a protocol holds: `Protocol`, `Run`, and the outline that labels follow."""
