"""Failures that a user can put right. The command line shows their message and no traceback."""


class UserError(Exception):
    """The base of all errors that a user can put right.

    Its message says what was found, what was expected and what to do.

    Example:
        >>> import mer_lightning as mer
        >>> try:
        ...     mer.Run("no_such_folder")
        ... except mer.UserError as error:
        ...     print("is not a run folder" in str(error))
        True
    """


class BadSetting(UserError):
    """A setting is unknown, or its value is not allowed."""


class NotImportable(BadSetting):
    """A setting names a class that cannot be found from here."""


class Leak(UserError):
    """Something about a test subject would reach the training of its fold."""


class OtherRun(UserError):
    """A folder holds another experiment, which has other settings, data or code."""


class UnusableClip(UserError):
    """One clip cannot be read or shows no face. Callers collect these, so that all are named at once."""


class NoFace(UnusableClip):
    """No face was found in a clip."""


class Damaged(UserError):
    """A file that we wrote is no longer whole. Callers rebuild it where they can."""


class Diverged(UserError):
    """Training gave a number that is not finite. A lower learning rate often helps."""


def require(condition: object, message: str, error: type[UserError] = UserError) -> None:
    """Raises `error` with the message unless the condition is true."""
    if not condition:
        raise error(message)


def require_setting(condition: object, message: str) -> None:
    """Raises `BadSetting` with the message unless the condition is true."""
    require(condition, message, BadSetting)
