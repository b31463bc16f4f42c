// Calls reprove with the MCP TypeScript SDK's client, and prints what it saw.
//   sdk-client.mjs PEERS stdio PROGRAM
//   sdk-client.mjs PEERS http URL TOKEN
//   sdk-client.mjs PEERS conformance URL TOKEN SCENARIO…
import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";

const [peers, mode, place, token, ...scenarios] = process.argv.slice(2);
const sdk = (module) => import(`${peers}/node_modules/@modelcontextprotocol/sdk/dist/esm/client/${module}.js`);
const authorization = `Bearer ${token}`;

if (mode === "conformance") {
  // The suite cannot send a token, so a proxy adds it and changes nothing else.
  const proxy = http.createServer((request, response) => {
    const options = { method: request.method, headers: { ...request.headers, authorization } };
    request.pipe(http.request(place, options, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers))));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  for (const scenario of scenarios) {
    const url = `http://127.0.0.1:${proxy.address().port}/mcp`;
    const suite = [`${peers}/conformance.cjs`, "server", "--url", url, "--scenario", scenario];
    const [code] = await once(spawn(process.execPath, suite, { stdio: "inherit" }), "exit");
    if (code !== 0) process.exit(1);
  }
  process.exit(0);
}

const transport =
  mode === "stdio"
    ? new (await sdk("stdio")).StdioClientTransport({ command: place, args: ["mcp"], env: process.env })
    : new (await sdk("streamableHttp")).StreamableHTTPClientTransport(new URL(place), { requestInit: { headers: { authorization } } });
const client = new (await sdk("index")).Client({ name: "test", version: "1" });
await client.connect(transport);
const { tools } = await client.listTools();
let progress = 0;
const check = { original: "libtoy.so", function: "scramble_word", rebuild: "toy.c", signature: "unsigned f(unsigned x)", count: 1000 };
const verdict = await client.callTool({ name: "verify", arguments: check }, undefined, { onprogress: () => progress++, timeout: 120000 });
const refused = await client.callTool({ name: "inspect", arguments: { target: "../outside" } });
await transport.terminateSession?.();
await client.close();
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), progress, verdict, refused }));
