"""What Hedgerow raises and warns with when the cause lies in the user's input."""


class HedgerowError(ValueError):
    """Bad input. The message names the file, column or row, and says what to do."""


class HedgerowWarning(UserWarning):
    """Input that was used, though perhaps not as the user meant."""
