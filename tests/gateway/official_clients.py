"""OpenAI's clients for Python and for Node behind one face: `call(name, body)` gives what the app saw."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import openai

from tests.support.programs import missing, program

NODE_MODULES = Path(__file__).parents[2] / ".venv-node/node_modules"


@contextmanager
def python(base_url, key):
    def chat(seen, headers=None, **body):
        raw = client.chat.completions.with_raw_response.create(**body, extra_headers=headers)
        seen |= {"path": raw.headers["x-breakerboard-path"], "id": raw.headers["x-breakerboard-request-id"], "text": ""}
        for reply in raw.parse() if body.get("stream") else [raw.parse()]:
            part = reply.choices[0].delta if body.get("stream") else reply.choices[0].message
            seen["text"] += part.content or ""
            if part.tool_calls:
                seen["tool"] = part.tool_calls[0].function.name

    def embed(seen, **body):
        seen["vector"] = client.embeddings.create(**body).data[0].embedding

    def models(seen):
        seen["models"] = [each.id for each in client.models.list()]

    def call(name, body):
        seen = {}
        try:
            {"chat": chat, "embed": embed, "models": models}[name](seen, **body)
        except openai.APIError as error:
            seen["error"] = [type(error).__name__, error.code]
        return seen

    with openai.OpenAI(base_url=base_url, api_key=key, max_retries=0) as client:
        yield call


@contextmanager
def node(base_url, key):
    if not (NODE_MODULES / "openai").is_dir():
        missing("OpenAI's client for Node is not installed")
    command = [program("node"), Path(__file__).with_name("official_client.mjs"), NODE_MODULES, base_url, key]

    def call(name, body):
        print(json.dumps([name, body]), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield call
        finally:
            process.kill()
