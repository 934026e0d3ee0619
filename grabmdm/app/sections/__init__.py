"""Page sections, composed of widgets."""
