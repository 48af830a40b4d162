"""The `structjax` command."""
