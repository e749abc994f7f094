"""Removes a dialog that has been closed.

Streamlit only hides a closed dialog until the run ends. If a click ends the run early, the dialog shows again, and the
next one inherits its fields.
"""

import streamlit as st


def remove() -> None:
    # A bare style sheet goes into the container where dialogs go, so it replaces that dialog at once.
    st.html("<style></style>")
