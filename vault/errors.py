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


class Unreachable(StorageFailed):
    """The database's server gave no answer. A commit that was under way may or may not have been made."""


class WrongPassword(StorageFailed):
    """The database's server wants a password, or another one."""


class SlotRemoved(VaultError):
    def __init__(self) -> None:
        super().__init__("the key slot that opened this broker was removed; an admin can run `fb unlock`")
