"""The one exception that is the user's to fix. Any other is a bug of ours."""


class AscdumpError(Exception):
    """Its message is one line that names the cause and the remedy."""
