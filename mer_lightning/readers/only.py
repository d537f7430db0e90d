"""The user's choice of the rows that count, which `--only COLUMN=VALUE` gives."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from shlex import quote

from mer_lightning.errors import UserError, require_setting
from mer_lightning.io.sheets import Row, column_key

_NAMES = {"behavioralcategory": "category", "observationid": "observation", "behaviour": "behavior"}


def name_column(title: str) -> str:
    """Returns the name by which `--only` knows a column."""
    return _NAMES.get(column_key(title), column_key(title))


class Only:
    """The chosen values of each column. A value may have `*` for any text, and its capitals do not matter.

    Args:
        choices: Texts such as `category=Affect`.
        asks: Whether to refuse rows that may be no expressions, or a second coder's, until the user has chosen.
    """

    def __init__(self, choices: str | Sequence[str] | None = None, asks: bool = True) -> None:
        self._asks = asks
        self.values: dict[str, list[str]] = defaultdict(list)
        for choice in [choices] if isinstance(choices, str) else choices or ():
            column, sign, value = choice.partition("=")
            require_setting(sign, f"--only is '{choice}', but must be COLUMN=VALUE, such as category=Affect.")
            self.values[name_column(column)].append(value.strip().casefold())

    def allows(self, column: str, value: str) -> bool:
        value = value.casefold()
        return any(value == one or fnmatchcase(value, one) for one in self.values.get(column, ["*"]))

    def ask(self, column: str, choices: Collection[str], doubt: str) -> None:
        """Refuses several `choices`, unless the user has chosen in this column. `doubt` begins the message."""
        if self._asks and len(choices) > 1 and column not in self.values:
            flags = "".join(f"\n  --only {quote(f'{column}={choice}')}" for choice in sorted(choices))
            raise UserError(f"{doubt}. Say which to use (in training, with --data.only):{flags}")

    def require_found(self, rows: Sequence[Row]) -> None:
        """Refuses a choice that fits no row, since it is a typing mistake."""
        for column, patterns in self.values.items():
            found = {row[column] for row in rows} - {""}
            choices = f"The choices are {', '.join(sorted(found))}." if found else "No row has that column."
            for pattern in patterns:
                fits = any(Only(f"{column}={pattern}").allows(column, value) for value in found)
                require_setting(fits, f"--only {column}={pattern} fits no row. {choices}")
