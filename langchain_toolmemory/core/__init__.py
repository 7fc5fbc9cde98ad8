"""Records, identity, redaction and errors. Nothing here does I/O or imports LangChain."""
