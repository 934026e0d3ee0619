"""Registry of presenters, one per Insight question.

To add a question, add a module with a direct subclass of `InsightPresenter` to this package.
"""

import importlib
import pkgutil

from grabmdm.presenters.base import PARTS, InsightPresenter

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

PRESENTERS = {
    presenter_class.key: presenter_class
    for presenter_class in sorted(
        InsightPresenter.__subclasses__(),
        key=lambda subclass: ([*PARTS, None].index(subclass.part), subclass.position),
    )
}
INSIGHT_PAGE_PRESENTERS = {
    key: presenter_class for key, presenter_class in PRESENTERS.items() if presenter_class.part
}
PRESENTERS_BY_PART = {
    part: [subclass for subclass in PRESENTERS.values() if subclass.part == part] for part in PARTS
}
