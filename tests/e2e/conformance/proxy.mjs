// Adds a bearer token to each request, since the suite sends none. Prints its own URL.
import { createServer, request } from "node:http";

const { GATE, TOKEN } = process.env;
const proxy = createServer((incoming, outgoing) => {
  const headers = [...incoming.rawHeaders, "Authorization", `Bearer ${TOKEN}`];
  const onward = request(new URL(incoming.url, GATE), { method: incoming.method, headers });
  onward.on("response", (answer) => {
    outgoing.writeHead(answer.statusCode, answer.rawHeaders).flushHeaders();
    answer.pipe(outgoing);
  });
  onward.on("error", () => outgoing.destroy());
  outgoing.on("close", () => outgoing.writableFinished || onward.destroy());
  incoming.pipe(onward);
});
proxy.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${proxy.address().port}`));
