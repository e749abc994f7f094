"""All reading, for pages and routes alike. A query loads from the store and applies the rules in `insights`."""
