import { setTracingDisabled } from "@openai/agents";
import { assistantMessage, ScriptedModel } from "@openai/agents/testing";

setTracingDisabled(true);

/** A local model that calls the shell tool once for each action, then ends. */
export function scriptedModel(...actions) {
  const call = (action, index) => [{ type: "shell_call", callId: `call${index}`, status: "completed", action }];
  return new ScriptedModel([...actions.map(call), [assistantMessage("done")]]);
}
