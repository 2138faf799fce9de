"""What can go wrong in a vault. Each message is one line for a person, and never holds a value."""


class VaultError(Exception):
    pass


class Locked(VaultError):
    def __init__(self) -> None:
        super().__init__("the vault is locked; a person can run `fb unlock`")


class WrongKey(VaultError):
    """A passphrase or key opens no slot."""


class Damaged(VaultError):
    """Stored bytes are missing or fail authentication."""


class NewerFormat(VaultError):
    """A later version of fb wrote this."""


class NotFound(VaultError):
    pass


class BadInput(VaultError):
    pass


class StorageFailed(VaultError):
    """The database could not be read or written. Its transaction was rolled back."""
