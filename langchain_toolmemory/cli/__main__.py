from langchain_toolmemory.cli import main

main()
