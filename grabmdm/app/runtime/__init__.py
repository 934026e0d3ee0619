"""Infrastructure of every page: session, navigation, undo, progress and rendering helpers."""
