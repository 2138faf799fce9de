"""One module or package per kind of secret. `kinds` lists them."""
