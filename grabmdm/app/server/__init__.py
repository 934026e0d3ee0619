"""The web server around the pages: access control for saved analyses, and start-up tasks."""
