import pytest

from vault import key_file
from vault.errors import BadInput


def test_it_is_private_and_never_overwritten(path):
    key = key_file.create(path)
    with pytest.raises(BadInput, match="never overwritten"):
        key_file.create(path)
    assert key_file.read(path) == key
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("form", ["{}", "{}\r\n", "\ufeff{}\n", "\n  {} \n\n"])
def test_it_survives_an_editor(path, form):
    key = key_file.create(path)
    path.write_text(form.format(path.read_text().strip()), encoding="utf-8")
    assert key_file.read(path) == key


@pytest.mark.parametrize("content", [b"", b"\xff\xfe", b"fb-key-1:" + b"a" * 63, b"a passphrase"])
def test_anything_else_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(BadInput, match="not an fb key file"):
        key_file.read(path)
