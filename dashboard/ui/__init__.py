"""The building blocks of pages: markup, badges, charts and colours."""
