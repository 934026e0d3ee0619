"""Schema inference, the reader's second step: assign a role to every row and column.

`lines` finds the header and body of each table. `orientation` then compares all tables to infer
their orientations and sample ids, `roles` assigns the remaining roles, and `extraction` extracts
the values. `pipeline.infer_schemas` runs these in order.
"""
