"""A reference to an uploaded file, so that a long undo history does not hold its content."""

from dataclasses import dataclass, field
from pathlib import Path

from grabmdm_core import InputError
from grabmdm_core.cache import compute_digest
from grabmdm_core.io.budget import MAX_DECODED_BYTES
from grabmdm_core.io.formats.source import InputFile

MAX_UPLOAD_BYTES = MAX_DECODED_BYTES  # per analysis; the reader could not decode more


@dataclass(frozen=True)
class Upload:
    """An uploaded file, compared by name, `is_sheet` and content digest.

    Attributes
    ----------
    name : str
    is_sheet : bool
        Whether the file was declared a sample sheet.
    size : int
        In bytes.
    fingerprint : str
        The digest of the content.
    source : bytes or Path
        The content until it is saved, and then the path of the saved copy.
    """

    name: str
    is_sheet: bool
    size: int = field(compare=False)
    fingerprint: str
    source: bytes | Path = field(compare=False, repr=False)

    @classmethod
    def from_file(cls, file: InputFile) -> "Upload":
        """Create an upload that holds the content of `file` in memory.

        Parameters
        ----------
        file : InputFile

        Returns
        -------
        Upload
        """
        return cls(
            name=file.name,
            is_sheet=file.is_sheet,
            size=len(file.content),
            fingerprint=compute_digest(file.content),
            source=file.content,
        )

    def read_file(self) -> InputFile:
        """Return the file with its content.

        Raises
        ------
        InputError
            If the saved copy is missing, unreadable or does not match `fingerprint`.
        """
        if isinstance(self.source, bytes):
            return InputFile(self.name, self.source, self.is_sheet)
        advice = "On the Data page, upload it again, or remove it to go on without it."
        try:
            content = self.source.read_bytes()
        except FileNotFoundError:
            raise InputError(f"The saved copy of {self.name} is missing. {advice}") from None
        except OSError as error:
            raise InputError(
                f"The saved copy of {self.name} cannot be read ({error.strerror}). Reload the page "
                "to try again."
            ) from None
        if compute_digest(content) != self.fingerprint:
            raise InputError(f"The saved copy of {self.name} is damaged. {advice}")
        return InputFile(self.name, content, self.is_sheet)
