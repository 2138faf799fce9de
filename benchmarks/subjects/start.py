"""A warm `fb secret run -s T true`, installed from a wheel with its bytecode compiled."""

import subprocess

from benchmarks.ratio import Ratio
from benchmarks.timing import command_milliseconds
from tests.support.fb import MARKER, Fb
from tests.support.install import build_wheel, install
from tests.support.programs import need


def measure(folder):
    program = install(build_wheel(folder / "dist"), folder)
    with Fb(folder) as fb:
        fb.init().set_secret("T", hosts=["localhost:1"])
        fb.stop()  # The installed fb starts its own broker.
        sops_file, sops_variables = encrypt_with_sops(folder)
        commands = {
            "fb": [program, "secret", "run", "-s", "T", "true"],
            "sops": [need("sops"), "exec-env", sops_file, "true"],
            "python": [program.resolve().with_name("python"), "-c", "pass"],
        }
        times = command_milliseconds(commands, fb.env | sops_variables)
    yield Ratio("secret run", "ms", times["fb"], "sops exec-env", times["sops"], at_most=0.7)
    yield Ratio("secret run", "ms", times["fb"], "python -c pass", times["python"])


def encrypt_with_sops(folder):
    """A file with one secret under a local age key, sops's quickest kind, and the variables that open it."""
    key_file, path = folder / "age.key", folder / "secrets.env"
    subprocess.run([need("age-keygen"), "-o", key_file], check=True, capture_output=True)
    recipient = subprocess.check_output([need("age-keygen"), "-y", key_file], text=True).strip()
    path.write_text(f"T={MARKER}\n")
    subprocess.run([need("sops"), "encrypt", "--in-place", "--age", recipient, path], check=True)
    return path, {"SOPS_AGE_KEY_FILE": str(key_file), "SOPS_DISABLE_VERSION_CHECK": "1"}
