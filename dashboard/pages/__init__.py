"""A folder for each page. Each has a `draw(visit)` and a row in `dashboard.app.PAGES`."""
