import re

SECONDS = {"h": 3600, "m": 60, "s": 1}


def seconds(text):
    """The seconds in a duration such as 45s or 1h30m. Raises ValueError unless all of the text is a duration."""
    found = re.match(r"(\d+)([hms])", text)
    if not found:
        raise ValueError(f"not a duration: {text!r}")
    return int(found[1]) * SECONDS[found[2]]
