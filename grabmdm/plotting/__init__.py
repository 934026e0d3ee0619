"""Plotly figures. The package does not import Streamlit, so the app and the report share them."""
