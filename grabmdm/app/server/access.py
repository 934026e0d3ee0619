"""Authentication: the secrets that distinguish the owner's browser from a visitor's.

The owner is the account that started the server. Its browser exchanges the login token, which
lasts for one run of the server, for a cookie with the owner secret, which lasts across runs.
"""

import hashlib
import os
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from filelock import FileLock

from grabmdm.persistence import storage_config
from grabmdm.persistence.private_files import write_private_file

VISITOR_COOKIE = "grabmdm_visitor"
_SECRET_PATTERN = re.compile(r"[0-9a-f]{64}")


def generate_secret() -> str:
    """Return 256 random bits as 64 hexadecimal digits."""
    return secrets.token_hex(32)


def is_shared_server() -> bool:
    """Return whether `GRABMDM_SHARED` is set, which makes every browser a visitor."""
    return bool(os.environ.get("GRABMDM_SHARED"))


def get_visitor_secret(cookies: Mapping[str, str]) -> str | None:
    """Return the secret in the visitor cookie.

    Parameters
    ----------
    cookies : Mapping[str, str]

    Returns
    -------
    str | None
        None if the cookie is absent or malformed.
    """
    secret = cookies.get(VISITOR_COOKIE, "")
    return secret if _SECRET_PATTERN.fullmatch(secret) else None


@dataclass(frozen=True)
class OwnerCredentials:
    """The secrets that authenticate the owner's browser.

    Attributes
    ----------
    secret : str
        The cookie value, which persists across server runs.
    login_token : str
        The URL token, which is valid for one server run.
    """

    secret: str = field(repr=False)
    login_token: str = field(default_factory=generate_secret, repr=False)

    @property
    def cookie_name(self) -> str:
        """The cookie name, unique to the owner because browsers share cookies between ports."""
        return f"grabmdm_owner_{hashlib.sha256(self.secret.encode()).hexdigest()[:8]}"

    def accepts_token(self, token: str) -> bool:
        """Return whether `token` equals `login_token`, comparing in constant time.

        Parameters
        ----------
        token : str

        Returns
        -------
        bool
        """
        return secrets.compare_digest(token.encode(), self.login_token.encode())

    def accepts_cookies(self, cookies: Mapping[str, str]) -> bool:
        """Return whether the owner cookie equals `secret`, comparing in constant time.

        Parameters
        ----------
        cookies : Mapping[str, str]

        Returns
        -------
        bool
        """
        secret = cookies.get(self.cookie_name, "")
        return secrets.compare_digest(secret.encode(), self.secret.encode())


@cache
def get_owner_credentials() -> OwnerCredentials | None:
    """Return this server's credentials, or None if it is shared or saves nothing."""
    if is_shared_server() or not storage_config.read_storage_limit():
        return None
    try:
        return OwnerCredentials(_load_secret(storage_config.get_data_directory() / "owner-secret"))
    except OSError:  # a read-only data directory: the cookie then lasts for this run only
        return OwnerCredentials(generate_secret())


def _load_secret(path: Path) -> str:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock"), mode=0o600):
        if not (path.exists() and _SECRET_PATTERN.fullmatch(path.read_text("latin-1"))):
            write_private_file(path, generate_secret().encode())
        return path.read_text("latin-1")
