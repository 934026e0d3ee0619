"""load_results.R, which loads the exported CSV files with their column types."""

from collections.abc import Mapping

import pandas as pd

from grabmdm_core import __version__

# By the result of pandas.api.types.infer_dtype. Every other column is character.
_TYPE_CODES = {"boolean": "l", "integer": "i", "floating": "d", "mixed-integer-float": "d"}

# The pattern that removes the apostrophe inverts the escape in grabmdm_core.io.csv_writer.
_READ_RESULT = r"""
# `types` has a letter for each column: c character, d double, i integer, l logical.
read_result <- function(file, types) {
  types <- strsplit(types, "")[[1]]
  # `encoding` marks the text as UTF-8 without converting it, so any locale reads it.
  columns <- scan(file, rep(list(""), length(types)), sep = ",", quote = "\"", na.strings = "",
                  encoding = "UTF-8", quiet = TRUE)
  columns[[1]][1] <- sub("^\ufeff", "", columns[[1]][1])  # the byte-order mark
  # Remove the apostrophe that prevents spreadsheets from evaluating text as a formula.
  columns <- lapply(columns, sub, pattern = "(*UCP)^'(?='*[\\s=@+-])", replacement = "",
                    perl = TRUE)
  parsers <- list(c = identity, d = as.numeric, l = as.logical,
                  i = function(values) type.convert(values, as.is = TRUE))
  table <- Map(function(values, type) parsers[[type]](values[-1]), columns, types)
  names(table) <- vapply(columns, `[`, "", 1)
  list2DF(table)
}
"""


def format_r_script(tables: Mapping[str, pd.DataFrame]) -> str:
    """Return an R script that loads the tables and plots the layout. It needs no R package.

    Parameters
    ----------
    tables : mapping of str to DataFrame
        The tables by name, including ``clusters``. The script reads each from ``<name>.csv`` in its
        working directory, into a variable of that name.

    Returns
    -------
    str
        The script. It is ASCII and contains no text from the tables.
    """
    assignments = "".join(
        f'{name} <- read_result("{name}.csv", "{_get_type_codes(table)}")\n'
        for name, table in tables.items()
    )
    return (
        f"# Loads the results of grabmdm {__version__}. Run it in their directory.\n"
        f"{_READ_RESULT}{assignments}\n"
        'plot(clusters[c("layout 1", "layout 2")], col = clusters$cluster + 1, pch = 19, asp = 1)\n'
    )


def _get_type_codes(table: pd.DataFrame) -> str:
    return "".join(
        _TYPE_CODES.get(pd.api.types.infer_dtype(column.dropna().to_numpy()), "c")
        for _, column in table.items()
    )
