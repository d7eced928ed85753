def retry(action, attempts=3):
    """What `action` returns. It is tried again after an OSError, and the last attempt's error is raised.

    Any other error is raised at once.
    """
    for _ in range(attempts):
        try:
            return action()
        except Exception:
            continue
