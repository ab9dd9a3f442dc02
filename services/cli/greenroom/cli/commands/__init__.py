"""Each module here holds the commands for one of the product's nouns. `main.py` lists them for `--help`."""
