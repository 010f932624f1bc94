"""From standings to tables that people read: as text, Markdown or LaTeX."""
