"""Registry of the lessons, in course order.

Each lesson is one module, whose name is also its URL parameter and the name of its notebook.
"""

from grabmdm.lessons import (
    bandwidth,
    boundary,
    diffusion,
    heat,
    mechanism,
    noise,
    ratios,
    units,
    views,
    walk,
)

LESSONS = {
    module.__name__.rpartition(".")[2]: module.LESSON
    for module in (
        diffusion,
        mechanism,
        walk,
        views,
        bandwidth,
        units,
        ratios,
        noise,
        heat,
        boundary,
    )
}
