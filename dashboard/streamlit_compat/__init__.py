"""Everything that relies on Streamlit's internals. Look here first when upgrading Streamlit."""
