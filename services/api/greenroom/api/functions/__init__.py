"""`executeFunction` and the MCP tool `execute_function`: one table of translations onto the operations."""
