"""One index, lexical or hybrid, behind facts and the ranking of tools."""
