"""The building blocks of pages: markup, badges, charts, colours, and the wording of figures."""
