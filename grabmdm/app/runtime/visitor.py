"""Select the analysis store for a browser: the owner's, or that of one visitor."""

import streamlit as st
from streamlit import config

from grabmdm.app.server import access
from grabmdm.persistence import storage_config
from grabmdm.persistence.analysis_session import AnalysisSession
from grabmdm_core import InputError


def is_visitor() -> bool:
    """Return whether the browser lacks the owner's cookie."""
    if config.get_option("global.appTest"):  # AppTest runs in the owner's process, without cookies
        return False
    owner = access.get_owner_credentials()
    return not (owner and owner.accepts_cookies(st.context.cookies))


def create_analysis_session() -> AnalysisSession:
    """Create an analysis session with this browser's store, or with the reason that it has none."""
    try:
        if not (storage_config.read_storage_limit() and is_visitor()):
            return AnalysisSession(storage_config.open_owner_store())
        if secret := access.get_visitor_secret(st.context.cookies):
            return AnalysisSession(storage_config.open_visitor_store(secret))
    except InputError as error:
        return AnalysisSession(None, str(error))
    return AnalysisSession(
        None,
        "The server received no cookie from this browser, so a reload would lose the work. Allow "
        "cookies for this site, in any proxy too.",
    )
