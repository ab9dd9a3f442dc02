"""The OpenAPI document, derived from the routes. Only `marks` is loaded before someone asks for the document."""
