"""The Streamlit app: its server, runtime, widgets and page sections."""
