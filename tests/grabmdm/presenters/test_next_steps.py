"""Every finding on the Insight page offers a next step."""

from grabmdm.presenters import INSIGHT_PAGE_PRESENTERS
from grabmdm.state.analysis_state import AnalysisState
from tests.grabmdm.helpers import analyse_state


def test_each_finding_has_a_step_whose_menu_values_its_question_accepts():
    state = AnalysisState.create_initial(n=90, dimension=20, noise=(0.5, 0.5, 0.5))
    analysis = analyse_state(state)
    presenters = [subclass(analysis, state) for subclass in INSIGHT_PAGE_PRESENTERS.values()]
    findings = [presenter for presenter in presenters if presenter.answer.found]
    assert len(findings) >= 5
    for presenter in findings:
        steps = presenter.list_next_steps()
        assert steps, presenter.key
        for display in (dict(step.navigation) for step in steps if step.navigation):
            subclass = INSIGHT_PAGE_PRESENTERS[display.pop("question")]
            menu_values = subclass(analysis, state.with_display(**display)).menu_values
            assert display.items() <= menu_values.items()
