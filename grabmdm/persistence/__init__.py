"""Projects, links, saved analyses and their migrations."""
