"""This is the web console. Its pages only read, and static/console.js makes every change through the REST API."""
