"""Lesson on the diffusion map of a single view."""

import pandas as pd
from scipy.stats import spearmanr

from grabmdm.lessons.lesson import Lesson, LessonControl, MeasureFrames, Scene
from grabmdm.plotting.colouring import Colouring
from grabmdm.plotting.maps import MapChart, Panel
from grabmdm_core.studies.one_view import diffusion_map, spiral

_DIFFUSION_TIMES = (1, 10, 30, 100, 200, 400, 700, 1000, 2000, 4000)
_DEFAULT_EPSILON = 0.2
_AGREEMENT = "agreement of axis 1 with the order along the spiral"
_MIN_AGREEMENT = 0.95


def build_scene(epsilon: float, time: int) -> Scene:
    """Plot a spiral beside its diffusion map.

    Parameters
    ----------
    epsilon : float
        Kernel bandwidth.
    time : int
        Diffusion time.

    Returns
    -------
    Scene
    """
    points, positions = spiral()
    axes = diffusion_map(points, epsilon, time)
    ids = pd.Index([f"s{number}" for number in range(1, len(points) + 1)])
    chart = MapChart(
        "A spiral, and its diffusion map",
        "The ring shows how far one step reaches. The colours play no part in the method.",
        [
            Panel("The samples", points, ids, ("x1", "x2"), is_to_scale=True),
            Panel("The map", axes, ids),
        ],
        Colouring(pd.Series(positions, ids, name="position along the spiral"), is_continuous=True),
    )
    chart.add_kernel_radius(points[len(points) // 2], epsilon)
    # With fixed ranges, the axes visibly shrink as `time` grows.
    chart.fix_ranges(0, (-6, 6), (-6, 6))
    chart.fix_ranges(1, (-2, 2), (-2, 2))
    # The order along an axis does not depend on `time`, but a long time underflows the axis to 0.
    first_axis = diffusion_map(points, epsilon, 1)[:, 0]
    return Scene(
        chart,
        metrics={_AGREEMENT: abs(spearmanr(first_axis, positions)[0])},
        details={"axis 1 spread": axes[:, 0].std(), "axis 2 spread": axes[:, 1].std()},
    )


def _write_answer(measure_frames: MeasureFrames) -> str:
    frames = measure_frames("epsilon")
    epsilon = frames.index[frames[_AGREEMENT] < _MIN_AGREEMENT][0]
    previous_epsilon = frames.index[frames.index < epsilon][-1]
    spreads = measure_frames("time")[["axis 1 spread", "axis 2 spread"]]
    fractions = spreads / spreads.iloc[0]
    time = fractions.index[fractions["axis 2 spread"] < 0.1][0]
    return (
        f"At ε = {epsilon:g}, where the agreement falls from "
        f"{frames[_AGREEMENT][previous_epsilon]:.2f} to {frames[_AGREEMENT][epsilon]:.2f}. The "
        "ring then nearly reaches the next turn, and the walker takes short cuts.\n\n"
        f"A longer time forgets fine detail before the overall order: at ε = {_DEFAULT_EPSILON:g} "
        f"and t = {time:,}, axis 2 has shrunk to {fractions['axis 2 spread'][time]:.0%} of its "
        f"length, and axis 1 only to {fractions['axis 1 spread'][time]:.0%}."
    )


LESSON = Lesson(
    title="One view",
    claim="A diffusion map follows the data's shape",
    text=(
        "A walker steps from sample to nearby sample, as far as the *bandwidth* (ε) lets it. A "
        "diffusion map puts two samples close together if walkers from both end up in the same "
        "places after *t* steps."
    ),
    question="Press Play. At what bandwidth does axis 1 stop following the spiral, and why?",
    write_answer=_write_answer,
    controls={
        "epsilon": LessonControl(
            "Bandwidth (ε)", (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.5, 2.5, 5), _DEFAULT_EPSILON
        ),
        "time": LessonControl("Diffusion time (t)", _DIFFUSION_TIMES, 1),
    },
    build_scene=build_scene,
)
