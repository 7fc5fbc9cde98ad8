"""What attaches to LangChain: the callback handler, wrapper, middleware, retriever, nodes and fact tools."""
