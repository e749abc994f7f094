"""The Streamlit pages. They draw what `queries` returns, and hold no SQL and no rules."""
