"""File formats: decode bytes into cell grids, the first step of reading.

`registry` dispatches each file to the opener of its extension. To add a format, write a function
`open_<format>(file, budget) -> list[TableSource]` and list it in `registry._OPENERS`.
"""
