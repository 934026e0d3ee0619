"""Size limits of the reader, checked before anything is decompressed or allocated."""

from grabmdm_core.errors import InputError

MAX_DECODED_BYTES = 2 * 10**9  # for all tables together
MAX_FILE_BYTES = 2**30
MAX_DIMENSION = 1_000_000  # samples, or features
MAX_TABLES = 200
BYTES_PER_VALUE = 8
BYTES_PER_SPARSE_ENTRY = 12  # a stored entry of a large sparse matrix


class MemoryBudget:
    """The bytes that one read may still decode: decompressed archives, text and numeric values.

    Parameters
    ----------
    is_limited : bool, default=True
        If False the budget is infinite, and otherwise `MAX_DECODED_BYTES`.

    Attributes
    ----------
    remaining_bytes : int or float
    """

    def __init__(self, is_limited: bool = True) -> None:
        self.remaining_bytes = MAX_DECODED_BYTES if is_limited else float("inf")

    def check_size(self, origin: str, size: int) -> None:
        """Raise `InputError` if `size` exceeds the remaining budget.

        Parameters
        ----------
        origin : str
            The file or table, for the error message.
        size : int
            In bytes.
        """
        if size > self.remaining_bytes:
            raise InputError(
                f"{origin} would take {size / 1e9:.3g} GB once decoded, which passes the limit of "
                f"{MAX_DECODED_BYTES / 1e9:g} GB for all tables together. Keep fewer samples or "
                "features."
            )

    def reserve_bytes(self, origin: str, size: int) -> None:
        """Subtract `size` from the budget, or raise `InputError` if it exceeds the remainder.

        Parameters
        ----------
        origin : str
            The file or table, for the error message.
        size : int
            In bytes.
        """
        self.check_size(origin, size)
        self.remaining_bytes -= size


def check_file_size(name: str, size: int) -> None:
    """Raise `InputError` if a file is larger than `MAX_FILE_BYTES`.

    Parameters
    ----------
    name : str
        The file, for the error message.
    size : int
        In bytes.
    """
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{name} is larger than the limit of {MAX_FILE_BYTES / 2**30:g} GB for a file. "
            "Keep fewer samples or features."
        )


def check_dimension(origin: str, count: int, noun: str) -> None:
    """Raise `InputError` if a dimension of a table exceeds `MAX_DIMENSION`.

    Parameters
    ----------
    origin : str
        The file or table, for the error message.
    count : int
    noun : str
        What is counted, in the plural, such as "samples".
    """
    if count > MAX_DIMENSION:
        raise InputError(f"{origin} has {count:,} {noun}. The limit is {MAX_DIMENSION:,}.")


def check_table_count(name: str, table_count: int) -> None:
    """Raise `InputError` if there are more than `MAX_TABLES` tables.

    Parameters
    ----------
    name : str
        The file or selection that holds them, for the error message.
    table_count : int
    """
    if table_count > MAX_TABLES:
        raise InputError(f"{name} holds {table_count:,} tables. The limit is {MAX_TABLES}.")
