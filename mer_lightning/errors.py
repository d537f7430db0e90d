"""Failures that a user can put right. The command line shows their message and no traceback."""


class UserError(Exception):
    """Says what was found, what was expected and what to do."""


class UnusableClip(UserError):
    """One clip cannot be read or shows no face. Callers collect these, so that all are named at once."""


class Damaged(UserError):
    """A file that we wrote is no longer whole. Callers rebuild it where they can."""


class Diverged(UserError):
    """Training gave a number that is not finite."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
