"""Detect the schemas of tables that instruments and pipelines export, each by its signature.

To add one, write a module with `detect_schema(grid) -> TableSchema | None`, and list it in
`registry._SCHEMA_MODULES`.
"""
