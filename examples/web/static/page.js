// Draws what the server streams. The page keeps no state of its own but the token.
import { card } from "./cards.js";
import { code, el, visible } from "./dom.js";

const $ = (id) => document.getElementById(id);
const cards = new Map();
const calls = new Map();

async function api(path, body) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.token)}` };
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, { headers, ...post });
  if (!response.ok)
    throw Object.assign(new Error((await response.json()).detail), { status: response.status });
  return response;
}

async function act(path, body) {
  try {
    await api(path, body);
    $("problem").textContent = "";
    return true;
  } catch (error) {
    $("problem").textContent = error.message;
    return false;
  }
}

const add = (className, ...children) => $("log").appendChild(el("div", { className }, ...children));

function extend(className, text) {
  const last = $("log").lastElementChild;
  (last?.className === className ? last : add(className)).append(text);
}

function outcome({ request, response }) {
  if (!response) return "Withdrawn before it was answered";
  switch (request.type) {
    case "permission":
      return response.approved ? "Approved" : `Denied: ${response.reason}`;
    case "user_input":
      return response.answer === null ? "Skipped" : `Answered: ${response.answer}`;
    case "elicitation":
      return response.action === "accept" ? "Form submitted" : "Form declined";
    case "exit_plan_mode":
      return response.approved ? "Plan approved" : "Plan rejected";
    default:
      return response.answer === "no" ? "Kept the model" : "Switched the model";
  }
}

const ENTRIES = {
  prompt: ({ text }) => add("prompt", text),
  error: ({ text }) => add("problem", text),
  settled: (entry) => add("note", outcome(entry)),
  agent_message_chunk: ({ text }) => extend("message", text),
  agent_thought_chunk: ({ text }) => extend("thought", text),
  tool_call({ tool_call_id, name, raw_input }) {
    const subject = el(
      "code",
      {},
      visible(raw_input?.command ?? raw_input?.path ?? raw_input?.question ?? ""),
    );
    const state = el("span", { className: "state" });
    const summary = el("summary", {}, el("b", {}, visible(name)), subject, state);
    const details = el("details", {}, summary, code(JSON.stringify(raw_input, null, 2)));
    calls.set(tool_call_id, { details, state });
    add("call", details);
  },
  tool_result({ tool_call_id, raw_output, failed }) {
    const call = calls.get(tool_call_id);
    if (!call) return;
    call.details.append(code(raw_output));
    call.state.textContent = failed ? "failed" : "done";
    call.state.classList.add(call.state.textContent);
  },
  plan: ({ entries }) =>
    add("note", entries.map((e) => `${e.status === "completed" ? "☑" : "☐"} ${e.content}`).join("\n")),
  context_usage({ input_tokens, input_tokens_source }) {
    const about = input_tokens_source === "provider" ? "" : "about ";
    if (input_tokens !== null)
      $("context").textContent = `${about}${input_tokens.toLocaleString()} tokens in context`;
  },
  history_trimmed: () => add("note", "Older history was dropped or summarised to make room"),
  turn_complete: ({ outcome }) => outcome === "cancelled" && add("note", "Stopped"),
};

function draw({ entries, skipped, pending, running }) {
  const main = document.querySelector("main");
  const atEnd = main.scrollHeight - main.scrollTop - main.clientHeight < 80;
  if (skipped) add("note", "Earlier entries are no longer kept");
  for (const entry of entries) ENTRIES[entry.type]?.(entry);

  // Cards that are still pending stay as they are, with whatever was typed into them.
  for (const [id, node] of cards) {
    if (pending.some((item) => item.id === id)) continue;
    node.remove();
    cards.delete(id);
  }
  const fresh = pending.some((item) => !cards.has(item.id));
  for (const { id, request } of pending) {
    if (!cards.has(id))
      cards.set(id, $("pending").appendChild(card(request, (body) => api(`answers/${id}`, body))));
  }

  $("empty").hidden = $("log").hasChildNodes();
  setStatus(pending.length ? "Waiting for you" : running ? "Working" : "Ready");
  document.title = pending.length ? `(${pending.length}) handrail` : "handrail";
  $("stop").hidden = !running;
  if (!atEnd) return;
  main.scrollTop = main.scrollHeight;
  // A request that is taller than the window is shown from its start, not from its buttons.
  const first = $("pending").firstElementChild;
  if (fresh && first.getBoundingClientRect().top < main.getBoundingClientRect().top) first.scrollIntoView();
}

function setStatus(text) {
  $("status").textContent = $("status").dataset.status = text;
  $("send").disabled = $("suggestions").hidden = text !== "Ready";
}

async function follow() {
  const { cwd, suggestions } = await (await api("about")).json();
  $("cwd").textContent = cwd;
  const chip = (prompt) =>
    el("button", { onclick: (event) => event.detail < 2 && act("prompt", prompt) }, prompt.text);
  $("suggestions").replaceChildren(...suggestions.map(chip));

  const reader = (await api("stream")).body.pipeThrough(new TextDecoderStream()).getReader();
  $("log").replaceChildren(); // every stream starts from the beginning
  calls.clear();
  let rest = "";
  for (let part; !(part = await reader.read()).done;) {
    const lines = part.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) draw(JSON.parse(line));
  }
}

$("composer").onsubmit = async (event) => {
  event.preventDefault();
  const text = $("prompt").value;
  if (text.trim() && (await act("prompt", { text, plan: $("plan").checked }))) $("prompt").value = "";
};
$("prompt").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("send").click();
};
$("stop").onclick = () => act("cancel", {});

// Session storage outlasts a reload, and is not shared with other ports.
if (location.hash) {
  sessionStorage.token = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
}
onhashchange = () => location.reload();

for (;;) {
  try {
    await follow();
  } catch (error) {
    if (error.status === 401) {
      setStatus("No access");
      $("empty").hidden = true;
      $("problem").textContent = error.message;
      break;
    }
    console.error(error);
  }
  setStatus("Disconnected");
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
