"""The `toolmemory` command and the HTML report."""
