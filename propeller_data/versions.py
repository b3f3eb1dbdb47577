"""The refusal of a file that a later release wrote."""

from propeller_data.errors import InputError


def refuse_newer(what: object, version: object, newest: int) -> None:
    """Raise `InputError` if `what` has a format `version` above `newest`. Its reader checks the type."""
    if isinstance(version, int | float) and version > newest:
        raise InputError(
            f"{what} has format version {version}, and this release reads up to {newest}. Upgrade ernie-pt."
        )
