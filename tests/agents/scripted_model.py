"""A model that makes the tool calls of a script, over Anthropic Messages, OpenAI Responses or chat completions."""

import json
from collections import defaultdict
from dataclasses import dataclass

from model_server import ModelServer, Raw


@dataclass
class Call:
    id: str
    tool: str
    arguments: dict | str  # text, for a tool that takes no JSON


class ScriptedModel(ModelServer):
    """`next_calls` gets the result of each call so far, by id, and gives the next calls, or none to end the turn."""

    def __init__(self, listener, next_calls):
        super().__init__(self._reply, listener=listener)
        self.next_calls = next_calls

    def _reply(self, request):
        if "input" in request:
            read, write = _read_responses, _write_responses
        elif "system" in request:
            read, write = _read_messages, _write_messages
        elif request.get("stream"):
            read, write = _read_chat, _write_chat
        else:
            return "Done."
        # Agents also ask a model for titles and summaries. They offer no tools then.
        has_tools = request.get("tools") or any(item.get("tools") for item in request.get("input", []))
        calls = self.next_calls(dict(read(request))) if has_tools else []
        return Raw("".join(write(calls, len(self.requests))), headers={"Content-Type": "text/event-stream"})


def _text(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _read_messages(request):
    for message in request["messages"]:
        for block in message["content"] if isinstance(message["content"], list) else []:
            if block["type"] == "tool_result":
                yield block["tool_use_id"], _text(block["content"])


def _write_messages(calls, number):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "role": "assistant", "model": "scripted", "content": [], "usage": usage}
    yield _event("message_start", message=message)
    for index, call in enumerate(calls):
        block = {"type": "tool_use", "id": call.id, "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        yield _event("content_block_start", index=index, content_block=block)
        yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    if not calls:
        yield _event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        yield _event("content_block_delta", index=0, delta={"type": "text_delta", "text": "Done."})
        yield _event("content_block_stop", index=0)
    yield _event("message_delta", delta={"stop_reason": "tool_use" if calls else "end_turn"}, usage=usage)
    yield _event("message_stop")


def _read_responses(request):
    """What a hook adds after a call comes as a message of its own, and counts as a part of that call's result."""
    results, call = defaultdict(str), None
    for item in request["input"]:
        call = item.get("call_id", call)
        if "output" in item or (call and item.get("role") == "developer"):
            results[call] += _text(item.get("output", item.get("content")))
    return results


def _write_responses(calls, number):
    items = [{"type": "custom_tool_call", "call_id": c.id, "name": c.tool, "input": c.arguments} for c in calls]
    closing = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    yield _event("response.created", response={"id": f"resp_{number}"})
    for item in items or [closing]:
        yield _event("response.output_item.done", item=item)
    yield _event("response.completed", response={"id": f"resp_{number}"})


def _read_chat(request):
    return [(said["tool_call_id"], _text(said["content"])) for said in request["messages"] if said["role"] == "tool"]


def _write_chat(calls, number):
    tool_calls = [
        {
            "index": index,
            "id": call.id,
            "type": "function",
            "function": {"name": call.tool, "arguments": json.dumps(call.arguments)},
        }
        for index, call in enumerate(calls)
    ]
    delta, reason = ({"tool_calls": tool_calls}, "tool_calls") if calls else ({"content": "Done."}, "stop")
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": reason}
    yield f"data: {json.dumps({'id': f'chat_{number}', 'choices': [choice]})}\n\ndata: [DONE]\n\n"
