"""The LangChain adapter: middleware, callback handler, tool wrapper, retriever, nodes and fact tools."""
