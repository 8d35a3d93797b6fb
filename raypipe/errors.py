"""The error that stops a whole run, and the wording of errors for users."""


class RunError(RuntimeError):
    """The run cannot be done."""


def describe(error: BaseException) -> str:
    """One printable line. The error's type is named only when its message was not written for users."""
    text = str(error)
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    elif not isinstance(error, ValueError | OSError | RunError):
        text = f"{type(error).__name__}: {text}"
    return printable(" ".join(text.splitlines())) or type(error).__name__


def printable(text: str) -> str:
    r"""Bytes of a file name that are not UTF-8 are spelled out, as in `\xe9`."""
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="backslashreplace")
