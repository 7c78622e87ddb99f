// Uses `uimcp serve` in front of `upstream.py` through the TypeScript SDK's client, and prints what it saw.
// sdk_client.cjs RESULT_TO_ECHO URL, or with a command in place of the URL
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

function transportTo(command, args) {
  if (args.length) return new StdioClientTransport({ command, args, env: process.env });
  return new StreamableHTTPClientTransport(new URL(command));
}

async function main(result, command, ...args) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { kind: "Rye." } }));
  await client.connect(transportTo(command, args));
  const seen = { instructions: client.getInstructions() };
  const _meta = { "example.com/tenant": "north" };
  const call = (name, given = {}) =>
    client.callTool({ name: "tools_call", arguments: { name, arguments: given }, _meta });

  seen.discarded = [await call("discard"), await call("discard")];
  seen.tools = (await client.listTools()).tools;
  seen.whole = await call("echo", { result: JSON.parse(result) });
  seen.asked = await call("ask");
  seen.resources = (await client.listResources()).resources;
  seen.read = (await client.readResource({ uri: "shop://orders/7" })).contents;
  seen.refused = await client.readResource({ uri: "shop://orders/0" }).catch((error) => error.code);
  seen.prompts = (await client.listPrompts()).prompts;
  seen.prompt = (await client.getPrompt({ name: "greet", arguments: { who: "you" } })).messages;
  const begun = { ref: { type: "ref/prompt", name: "greet" }, argument: { name: "who", value: "" } };
  seen.completed = (await client.complete(begun)).completion.values;
  await client.close();
  console.log(JSON.stringify(seen));
}

main(...process.argv.slice(2));
