"""A function is a named call, such as `publish`, for a model or a script to make over MCP or `executeFunction`.

`table.py` defines them, and each calls one operation.
"""
