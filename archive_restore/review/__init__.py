"""The light table: a page in the browser for checking joins."""
