// The tools, prompts and resources that the suite's scenarios call by name. Each gets the
// request's context: see `contextOf` in server.mjs.
import { setTimeout as sleep } from "node:timers/promises";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=";

const text = (text) => ({ type: "text", text });
const image = { type: "image", data: PNG, mimeType: "image/png" };
const embedded = (uri, text) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text } });
const says = (...content) => ({ content });
const told = (label, answers) => says(text(`${label}: ${JSON.stringify(answers)}`));
const prompt = (...blocks) => ({ messages: blocks.map((content) => ({ role: "user", content })) });

const string = { type: "string" };
const form = (message, properties) => ({
  method: "elicitation/create",
  params: { message, requestedSchema: { type: "object", properties } },
});
const sampling = (words) => ({
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text(words) }], maxTokens: 100 },
});
const name = form("What is your name?", { name: string });
const confirm = form("Please confirm", { ok: { type: "boolean" } });
const roots = { method: "roots/list", params: {} };
const titled = ["First", "Second"].map((title, i) => ({ const: `value${i + 1}`, title }));
const plain = { type: "string", enum: ["option1", "option2", "option3"] };

const asking = (label, requests) => async (c) => told(label, await c.ask(requests));
const changing = (feature, table, entry) => (c) => {
  table[`added_${Object.keys(table).length}`] = entry;
  c.announce(feature);
  return says(text("changed"));
};
async function stepping(steps, act) {
  for (const step of steps) {
    act(step);
    await sleep(50);
  }
  return says(text("done"));
}
const logging = (c) =>
  stepping(["execution started", "processing data", "execution completed"], (s) => c.log(`Tool ${s}`));

export const prompts = {
  test_simple_prompt: () => prompt(text("This is a simple prompt for testing.")),
  test_prompt_with_arguments: ({ args }) =>
    prompt(text(`Prompt with arguments: arg1='${args.arg1}', arg2='${args.arg2}'`)),
  test_prompt_with_embedded_resource: ({ args }) =>
    prompt(embedded(args.resourceUri, "Embedded resource content for testing."), text("Read it.")),
  test_prompt_with_image: () => prompt(image, text("Look at it.")),
  test_input_required_result_prompt: async (c) =>
    prompt(text(JSON.stringify(await c.ask({ user_context: form("Context?", { context: string }) })))),
};

export const tools = {
  test_simple_text: () => says(text("This is a simple text response for testing.")),
  test_image_content: () => says(image),
  test_audio_content: () => says({ type: "audio", data: WAV, mimeType: "audio/wav" }),
  test_embedded_resource: () => says(embedded("test://embedded-resource", "Embedded.")),
  test_multiple_content_types: () => says(text("Several:"), image, embedded("test://mixed", "{}")),
  test_error_handling: () => ({ ...says(text("This tool always fails")), isError: true }),
  test_tool_with_logging: logging,
  test_logging_tool: logging,
  test_tool_with_progress: (c) => stepping([0, 50, 100], (step) => c.progress(step, 100)),
  test_region: ({ args }) => told("Region", args),
  test_sampling: async (c) => told("LLM response", await c.ask({ a: sampling(c.args.prompt) })),
  test_elicitation: async (c) =>
    told("User response", await c.ask({ a: form(c.args.message, { username: string, email: string }) })),
  test_elicitation_sep1034_defaults: asking("Elicitation completed", {
    a: form("Defaults", {
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  }),
  test_elicitation_sep1330_enums: asking("Elicitation completed", {
    a: form("Choices", {
      untitledSingle: plain,
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { type: "string", enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
      untitledMulti: { type: "array", items: plain },
      titledMulti: { type: "array", items: { anyOf: titled } },
    }),
  }),
  test_missing_capability: asking("Sampled", { a: sampling("Anything") }),
  test_streaming_elicitation: asking("Hello", { user_name: name }),
  test_input_required_result_elicitation: asking("Hello", { user_name: name }),
  test_input_required_result_sampling: asking("Sampled", { capital_question: sampling("Capital?") }),
  test_input_required_result_list_roots: asking("Roots", { client_roots: roots }),
  test_input_required_result_request_state: asking("state-ok", { confirm }),
  test_input_required_result_tampered_state: asking("state-ok", { confirm }),
  test_input_required_result_multiple_inputs: asking("All", {
    user_name: name,
    greeting: sampling("Greet"),
    client_roots: roots,
  }),
  test_input_required_result_multi_round: async (c) =>
    told("Both", [await c.ask({ step1: name }), await c.ask({ step2: form("Colour?", { color: string }) })]),
  test_input_required_result_capabilities: async (c) =>
    told("Answer", await c.ask({ a: c.capabilities.elicitation ? name : sampling("Anything") })),
  test_trigger_prompt_change: changing("prompts", prompts, prompts.test_simple_prompt),
};
tools.test_trigger_tool_change = changing("tools", tools, tools.test_simple_text);

export const properties = {
  test_sampling: { prompt: string },
  test_elicitation: { message: string },
  test_region: { region: { type: "string", "x-mcp-header": "Region" } },
};

export const resources = {
  "test://static-text": { mimeType: "text/plain", text: "This is the content of the static text resource." },
  "test://static-binary": { mimeType: "image/png", blob: PNG },
  "test://watched-resource": { mimeType: "text/plain", text: "Watched." },
};
export const TEMPLATE = "test://template/{id}/data";

export function read(uri) {
  const id = uri.match(/^test:\/\/template\/(\w+)\/data$/)?.[1];
  const data = { id, templateTest: true, data: `Data for ID: ${id}` };
  return id ? { mimeType: "application/json", text: JSON.stringify(data) } : resources[uri];
}
