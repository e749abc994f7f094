// Makes the call on each line of standard input with OpenAI's client, and prints what came of it.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [modules, baseURL, apiKey] = process.argv.slice(2);
const { OpenAI } = createRequire(`${modules}/`)("openai");
const client = new OpenAI({ baseURL, apiKey, maxRetries: 0 });

async function chat({ headers, ...body }, seen) {
  const { data, response } = await client.chat.completions.create(body, { headers }).withResponse();
  seen.path = response.headers.get("x-breakerboard-path");
  seen.id = response.headers.get("x-breakerboard-request-id");
  seen.text = "";
  for await (const { choices } of body.stream ? data : [data]) {
    const part = choices[0].delta ?? choices[0].message;
    seen.text += part.content ?? "";
    if (part.tool_calls) seen.tool = part.tool_calls[0].function.name;
  }
}

const calls = {
  chat,
  embed: async (body, seen) => (seen.vector = (await client.embeddings.create(body)).data[0].embedding),
  models: async (_, seen) => (seen.models = (await client.models.list()).data.map((each) => each.id)),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [call, body] = JSON.parse(line);
  const seen = {};
  try {
    await calls[call](body, seen);
  } catch (error) {
    seen.error = error instanceof OpenAI.APIError ? [error.constructor.name, error.code] : error.stack;
  }
  console.log(JSON.stringify(seen));
}
