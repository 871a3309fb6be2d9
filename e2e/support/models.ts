import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { mock } from "./mock.ts";

export const ANSWER = "the-mock-model-answered";

function events(response, list) {
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(
    list.map((event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`).join(""),
  );
}

/** With `command`, it first has the agent's shell tool run that, and then repeats the tool's output. */
function anthropic(body, response, command) {
  const result = body.messages.flatMap(({ content }) => content).find((block) => block.type === "tool_result");
  const tool = command && !result && body.tools?.find(({ name }) => /^bash$/i.test(name));
  const text = result ? `${ANSWER} ${JSON.stringify(result.content)}` : ANSWER;
  const usage = { input_tokens: 1, output_tokens: 1 };
  events(response, [
    {
      type: "message_start",
      message: {
        id: "msg_1",
        type: "message",
        role: "assistant",
        model: body.model,
        content: [],
        stop_reason: null,
        usage,
      },
    },
    {
      type: "content_block_start",
      index: 0,
      content_block: tool
        ? { type: "tool_use", id: "toolu_1", name: tool.name, input: {} }
        : { type: "text", text: "" },
    },
    {
      type: "content_block_delta",
      index: 0,
      delta: tool
        ? { type: "input_json_delta", partial_json: JSON.stringify({ command, description: "test" }) }
        : { type: "text_delta", text },
    },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ]);
}

function responses(body, response, command) {
  const result = body.input.find?.(({ type }) => type === "function_call_output");
  const groks = body.tools?.find(({ name }) => /^run_terminal_c/.test(name));
  const call = {
    type: "function_call",
    call_id: "call_1",
    name: groks?.name ?? "exec_command",
    arguments: JSON.stringify(groks ? { command, description: "test" } : { cmd: command }),
  };
  const text = result ? `${ANSWER} ${JSON.stringify(result.output)}` : ANSWER;
  const message = {
    type: "message",
    id: "msg_1",
    role: "assistant",
    status: "completed",
    content: [{ type: "output_text", text, annotations: [] }],
  };
  const item = command && !result ? call : message;
  const usage = {
    input_tokens: 1,
    output_tokens: 1,
    total_tokens: 2,
    input_tokens_details: { cached_tokens: 0 },
    output_tokens_details: { reasoning_tokens: 0 },
  };
  events(response, [
    { type: "response.output_item.done", sequence_number: 0, output_index: 0, item },
    {
      type: "response.completed",
      sequence_number: 1,
      response: {
        id: "resp_1",
        object: "response",
        created_at: 1,
        model: body.model,
        status: "completed",
        output: [item],
        usage,
      },
    },
  ]);
}

const notFound = (_request, response, _body) => response.writeHead(404).end("{}");
const candidate = (text) => ({ candidates: [{ content: { role: "model", parts: [{ text }] }, finishReason: "STOP" }] });

function google(body, response, command) {
  const result = body.contents.flatMap(({ parts }) => parts).find((part) => part.functionResponse)?.functionResponse;
  const answer = candidate(result ? `${ANSWER} ${JSON.stringify(result.response)}` : ANSWER);
  if (command && !result)
    answer.candidates[0].content.parts = [{ functionCall: { name: "run_shell_command", args: { command } } }];
  events(response, [answer]);
}

/**
 * The providers' APIs, as far as the agents need them. `prompts` holds each model call, and `onPrompt` runs while the
 * agent waits for its answer. `other` answers every other request.
 */
export async function mockModels(command, { onPrompt = () => {}, other = notFound } = {}) {
  const prompts = [];
  const server = await mock(async (request, response) => {
    const raw = await buffer(request);
    const path = request.url.split("?")[0];
    if (request.method !== "POST" || !/\/v1\/(messages|responses)$|[gG]enerateContent$/.test(path))
      return other(request, response, raw.toString());
    const body = JSON.parse(request.headers["content-encoding"] === "gzip" ? gunzipSync(raw) : raw);
    prompts.push({ headers: request.headers, path, body });
    onPrompt();
    if (path.endsWith("/messages")) return anthropic(body, response, command);
    if (path.endsWith("/responses")) return responses(body, response, command);
    if (path.endsWith(":streamGenerateContent")) return google(body, response, command);
    response
      .setHeader("content-type", "application/json")
      .end(JSON.stringify(candidate('{"complexity_reasoning":"x","complexity_score":1}')));
  });
  return { ...server, prompts };
}
