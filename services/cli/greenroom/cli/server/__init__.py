"""These modules support the server commands. They import the server's code, so client commands never load them."""
