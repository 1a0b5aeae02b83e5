"""Objects on whole slides: finding, outlining, measuring and saving them."""

try:
    import pyarrow  # noqa: F401
except ModuleNotFoundError as error:
    message = f"working with objects needs {error.name}: install the extra `objects`"
    raise ModuleNotFoundError(message, name=error.name) from None
