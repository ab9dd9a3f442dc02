"""This package generates the files of `openapi/`. It is imported only when someone asks for one of them."""
