"""The `explore` page and its server."""
