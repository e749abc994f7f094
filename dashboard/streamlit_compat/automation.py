"""For programs that drive the pages, such as tests and benchmarks: Streamlit's selectors and websocket messages."""

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

__all__ = ["EXCEPTION", "MAIN", "SCRIPT_ENDED", "SKELETON", "BackMsg", "ForwardMsg"]

MAIN = '[data-testid="stMain"]'
EXCEPTION = '[data-testid="stException"]'
SKELETON = '[data-testid="stSkeleton"]'
SCRIPT_ENDED = '[data-test-script-state="notRunning"]'
