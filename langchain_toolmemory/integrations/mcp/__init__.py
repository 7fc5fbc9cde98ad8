"""The MCP adapter: a proxy that stands between any client and its servers, and a few tools of our own."""
