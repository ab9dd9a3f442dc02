"""`executeFunction` and the MCP tool `execute_function` share this table of functions, which call operations."""
