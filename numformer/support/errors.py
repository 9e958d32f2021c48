"""The one exception that means "the input is at fault, not the program"."""


class InputError(ValueError):
    """A file, flag or setting cannot be used. The message names the cause and the cure."""


def listed(names: list[str], limit: int = 3) -> str:
    """For a message: `a`, `b` and `c`; or `a`, `b`, `c` and 2 more."""
    quoted = [f"`{name}`" for name in names[:limit]]
    quoted += [f"{len(names) - limit} more"] * (len(names) > limit)
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))
