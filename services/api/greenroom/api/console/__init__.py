"""The web console. Pages only read; every change is a call of the REST API, made by static/console.js."""
