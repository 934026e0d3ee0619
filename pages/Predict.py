"""The Predict page: classes or a number, on held-out and then on new samples."""

from grabmdm.app.runtime import session
from grabmdm.app.runtime.page import open_page
from grabmdm.app.sections.prediction import show_prediction, show_target_controls
from grabmdm.app.widgets import sidebar

with open_page("Predict"):
    data = session.get_data()
    with sidebar.open_sidebar():
        show_target_controls(data)
        sidebar.show_role_controls("batch")
    show_prediction(data)
