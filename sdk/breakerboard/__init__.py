"""Deadlines, fallbacks, breakers and limits for RAG and LLM services, visible and tunable in Breakerboard."""

from breakerboard import testing
from breakerboard._answer import Answer, NoAnswer, Overloaded, Queued, RateLimited, StageUnavailable, StreamBroken
from breakerboard._concurrency.thread_hook import around_thread_work
from breakerboard._errors import is_caller_error, is_transient
from breakerboard._instance import Status
from breakerboard._policies.breaker import BreakerSettings
from breakerboard._policies.cache import Cache
from breakerboard._policies.load_shedding import Load
from breakerboard._policies.rate_limit import Limits
from breakerboard._policies.retry import Retry
from breakerboard._protocol.records import Attempt
from breakerboard._run import run
from breakerboard._runtime.context import report_tokens, report_usage, time_left_s
from breakerboard._runtime.health import Check, Health
from breakerboard._runtime.path import Path
from breakerboard._runtime.stage import Stage
from breakerboard._sampling.faithfulness import Faithfulness
from breakerboard._service import Service
from breakerboard._streaming.stream import AsyncStream, Stream

__all__ = [
    "Answer",
    "AsyncStream",
    "Attempt",
    "BreakerSettings",
    "Cache",
    "Check",
    "Faithfulness",
    "Health",
    "Limits",
    "Load",
    "NoAnswer",
    "Overloaded",
    "Path",
    "Queued",
    "RateLimited",
    "Retry",
    "Service",
    "Stage",
    "StageUnavailable",
    "Status",
    "Stream",
    "StreamBroken",
    "around_thread_work",
    "is_caller_error",
    "is_transient",
    "report_tokens",
    "report_usage",
    "run",
    "testing",
    "time_left_s",
]
