"""Reading files into a `Dataset`, in three stages that `reader` runs, and writing CSV files.

1. `formats` decodes bytes into cell grids, and `schemas` recognises the exports of known pipelines.
2. `inference` assigns a role to every row and column, from the evidence of all tables together.
3. `merging` joins the tables by sample id.
"""
