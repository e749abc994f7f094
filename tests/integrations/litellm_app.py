"""An app with LiteLLM routers. It runs in LiteLLM's environment, and does what each line of its input says."""

import asyncio
import gc
import json
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import litellm

import breakerboard as bb
from breakerboard.integrations.litellm import attach

routers, attachments, warned, held = {}, {}, [], {}
loop = asyncio.new_event_loop()


def make(router, config, options=None):
    routers[router] = litellm.Router(**config)
    return None if options is None else attach_to(router, options)


def make_without(router, config, method):
    """As a release of LiteLLM that lacks the method would. It gives the router's methods that are then wrapped."""
    original = getattr(litellm.Router, method)
    delattr(litellm.Router, method)
    try:
        make(router, config, {})
    finally:
        setattr(litellm.Router, method, original)
    return [name for name, value in vars(routers[router]).items() if isinstance(value, partial)]


def attach_to(router, options):
    before, attachments[router] = attachments.get(router), attach(routers[router], **options)
    return {"is_same": before is attachments[router], "groups": list(attachments[router].services)}


def versions(router):
    return {group: service.config_version for group, service in attachments[router].services.items()}


def flush(router):
    return attachments[router].flush(30)


def discard(router):
    routers.pop(router).discard()


def detach(router):
    attachments[router].close()


def set_fallbacks(router, fallbacks):
    routers[router].update_settings(fallbacks=fallbacks)
    attachments[router]._next_look = 0


def break_bookkeeping(router):
    for service in attachments[router].services.values():
        service.record = None


def warnings():
    return warned


def ask(router, style, model, **options):
    """What the caller got: `text`, and the name of any `error`."""
    got = {"text": ""}
    try:
        if style.startswith("a"):
            loop.run_until_complete(_ask_async(got, routers[router], style, model, **options))
        else:
            _ask_sync(got, routers[router], style, model, **options)
    except Exception as error:
        got["error"] = type(error).__name__
    return got


def ask_in_coroutine(**question):
    """A sync call, made where a loop runs."""

    async def blocking():
        return ask(**question)

    return loop.run_until_complete(blocking())


def ask_at_once(router, models, **options):
    """Each with the same options, down to the same `metadata` object. Half are tasks, and half are threads."""
    answers = [{"text": ""} for _ in models]
    asked = list(zip(answers, models, strict=True))

    async def all_of_them(pool):
        tasks = [_ask_async(got, routers[router], "acall", model, **options) for got, model in asked[::2]]
        threads = [pool.submit(_ask_sync, got, routers[router], "call", model, **options) for got, model in asked[1::2]]
        await asyncio.gather(*tasks, *map(asyncio.wrap_future, threads))

    with ThreadPoolExecutor(4) as pool:
        loop.run_until_complete(all_of_them(pool))
    return answers


def start(router, model):
    """Begins a call, which goes on only during `let_run`."""
    held["task"] = loop.create_task(_ask_async({"text": ""}, routers[router], "acall", model))


def let_run():
    loop.run_until_complete(asyncio.sleep(0.02))


def cancel():
    held["task"].cancel()
    loop.run_until_complete(asyncio.wait([held["task"]]))
    return held.pop("task").cancelled()


def ask_in_run(name, run_options, question, in_coroutine=False):
    with bb.run(name, **run_options) as run:
        got = ask_in_coroutine(**question) if in_coroutine else ask(**question)
    run.flush(30)
    return got | {"degraded": run.degraded}


def _messages():
    return [{"role": "user", "content": "a secret question"}]


def _ask_sync(got, router, style, model, leave=None, **options):
    if style == "embed":
        got["text"] = str(router.embedding(model, "a secret question", **options).data[0]["embedding"])
    elif style == "call":
        got["text"] = router.completion(model, _messages(), **options).choices[0].message.content
    else:
        stream = router.completion(model, _messages(), stream=True, **options)
        assert isinstance(stream, litellm.CustomStreamWrapper)
        for chunk in stream:
            got["text"] += _text(chunk)
            if leave and got["text"]:
                break
        if leave == "close":
            stream.close()
        del stream
        if leave == "forget":
            gc.collect()


async def _ask_async(got, router, style, model, leave=None, **options):
    if style == "aembed":
        got["text"] = str((await router.aembedding(model, "a secret question", **options)).data[0]["embedding"])
    elif style == "acall":
        got["text"] = (await router.acompletion(model, _messages(), **options)).choices[0].message.content
    else:
        stream = await router.acompletion(model, _messages(), stream=True, **options)
        assert isinstance(stream, litellm.CustomStreamWrapper)
        async for chunk in stream:
            got["text"] += _text(chunk)
            if leave and got["text"]:
                break
        if leave == "close":
            await stream.aclose()
        del stream
        if leave == "forget":
            gc.collect()


def _text(chunk):
    return "".join(choice.delta.content or "" for choice in chunk.choices)


class _Warnings(logging.Handler):
    def emit(self, record):
        warned.append(record.getMessage())


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    logging.getLogger("breakerboard").addHandler(_Warnings(logging.WARNING))
    # LiteLLM waits half a second and more before a retry.
    litellm.calculate_retry_after = lambda **_: 0
    gc.freeze()
    for line in sys.stdin:
        command, arguments = json.loads(line)
        try:
            reply = {"result": globals()[command](**arguments)}
        except Exception as error:
            logging.exception(command)
            reply = {"raised": repr(error)}
        print(json.dumps(reply), file=replies, flush=True)
