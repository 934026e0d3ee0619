"""Export of results: tables, the HTML report, the methods text, and Python and R scripts."""
