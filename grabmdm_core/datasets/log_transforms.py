"""Log and centred log-ratio (CLR) transforms that the user requests for a table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from grabmdm_core.errors import InputError

LOG_TRANSFORMS = {"log": "logarithm", "clr": "centred log ratio"}


@dataclass(frozen=True)
class LogTransform:
    """The transform log(x + offset), which for "clr" is then centred in each sample.

    Attributes
    ----------
    kind : {"log", "clr"}
    offset : float
    table : str
        The name of the source table. Views that were split from one table form one composition.
    """

    kind: str
    offset: float
    table: str

    @classmethod
    def from_values(
        cls, table: str, values: np.ndarray, kind: str, offset: float | str
    ) -> "LogTransform":
        """Create a transform, resolving an automatic offset from `values`.

        Parameters
        ----------
        table : str
        values : ndarray of shape (n_samples, n_features)
        kind : {"log", "clr"}
        offset : float or "auto"
            "auto" is 0 if all values are positive, else 1 if all are integers, else half the
            smallest positive value and at most 0.5.

        Returns
        -------
        LogTransform
        """
        observed = values[~np.isnan(values)]
        if isinstance(offset, str):
            if np.all(observed > 0):
                offset = 0
            elif (observed % 1).any():
                offset = np.min(observed, where=observed > 0, initial=1) / 2
            else:
                offset = 1
        return cls(kind, float(offset), table)

    def check_values(self, origin: str, values: np.ndarray, feature_names: np.ndarray) -> None:
        """Raise `InputError` if a value is negative, or is zero after the offset is added.

        Parameters
        ----------
        origin : str
            The table's name in the error message.
        values : ndarray of shape (n_samples, n_features)
        feature_names : ndarray of shape (n_features,)
        """
        if (invalid_indices := np.argwhere((values < 0) | (values + self.offset <= 0))).size:
            row_index, column_index = invalid_indices[0]
            raise InputError(
                f"{origin}: sample {row_index + 1} has {values[row_index, column_index]:g} for "
                f"{feature_names[column_index]}, which has no logarithm. Raise the offset, or "
                "switch the transform off."
            )


def apply_log_transforms(
    views: Mapping[str, pd.DataFrame], transforms: Mapping[str, LogTransform]
) -> dict[str, pd.DataFrame]:
    """Apply each transform to its view. Views with equal CLR transforms are centred together.

    Parameters
    ----------
    views : mapping of str to DataFrame of shape (n_samples, n_features)
    transforms : mapping of str to LogTransform
        By view name.

    Returns
    -------
    dict of str to DataFrame
        Only the views in `transforms`.
    """
    log_views = {
        name: np.log(views[name] + transform.offset) for name, transform in transforms.items()
    }
    for clr_transform in {
        transform for transform in transforms.values() if transform.kind == "clr"
    }:
        view_names = [name for name, transform in transforms.items() if transform == clr_transform]
        centres = pd.concat([log_views[name] for name in view_names], axis=1).mean(axis=1)
        log_views |= {name: log_views[name].sub(centres, axis=0) for name in view_names}
    return log_views
