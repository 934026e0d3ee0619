"""Definitions of the terms that the lessons and the pages use."""

GLOSSARY = {
    "Adjusted Rand index": (
        "How well clusters match known classes: 0 by chance, and 1 if perfectly."
    ),
    "Axis": "One coordinate of the map. It is an eigenvector, times its eigenvalue for each step.",
    "Bandwidth (ε)": (
        "How far apart two samples may be and still count as neighbours, as a squared distance."
    ),
    "Batch": "Samples that were processed together, and so share technical quirks.",
    "Block matrix": "All links of the walk in one table, with a block for each pair of views.",
    "Cluster": "Samples that the method groups together. Unlike a label, it comes from the data.",
    "Diffusion map": (
        "A map on which samples are close if random walks from them end up in the same places."
    ),
    "Diffusion time (t)": (
        "The number of steps. More steps blur fine detail, and leave the broad shape."
    ),
    "Dimensions (m)": "How many axes are kept.",
    "Eigenvalue (η)": (
        "The fraction of an eigenvector that is left after one step. Near 1, it lasts long."
    ),
    "Eigenvector": (
        "A value for each sample, in a pattern that a step of the walk fades but does not change."
    ),
    "Embedding": "The samples' coordinates on the axes.",
    "Feature": "One measured quantity: a column of a view.",
    "Heat kernel": "How heat put at one point has spread over a shape after some time.",
    "Impute": "To fill in a missing value with an estimate made from the observed values.",
    "Kernel": (
        "A rule that turns a distance into a similarity: 1 for the same place, and near 0 far away."
    ),
    "Label": (
        "A class that is known beforehand. It colours and scores the map, but never shapes it."
    ),
    "Layout": "A flat picture of more than two axes. It keeps neighbours, but not all distances.",
    "Manifold": "A smooth shape, such as a curve or a surface, on which the samples lie.",
    "Missing value": "An entry of a table that was not measured: a blank cell, or NaN.",
    "Out-of-sample extension": (
        "Giving a new sample coordinates on a finished map, from its neighbours and without a "
        "refit. Also called the Nyström extension."
    ),
    "p-value": "How often chance alone would give a result at least this strong.",
    "Percentile (ω)": "The fraction of a view's pairs that are closer than its scale (h).",
    "Pseudotime": "The distance along the data from a chosen sample.",
    "Scale factor (c)": (
        "Each view's bandwidth is c times its scale (h), so one number serves all views."
    ),
    "Spectrum": "All the eigenvalues, largest first.",
    "Trustworthiness": (
        "Whether neighbours on the map are true neighbours: 0.5 by chance, and at best 1."
    ),
    "View": "One table of measurements, with a row for each sample.",
    "Winsorise": "To replace each value beyond a limit by that limit, so outliers cannot dominate.",
}
