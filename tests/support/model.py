"""A scripted model that speaks the Messages and Responses APIs: `server.handler = Model(...)`."""

import json
from typing import NamedTuple

from tests.support.servers import response


class Use(NamedTuple):
    """One call of a tool. Text, in place of named arguments, is the input of a free-form tool."""

    tool: str
    given: dict | str


class Model:
    """Makes its calls one a turn, then says "done"."""

    def __init__(self, *script):
        self.script = script
        self.offered = []  # the tools, as the agent described them
        self._results = {}

    @property
    def results(self):
        """What the agent told the model of each call, as text."""
        return [self._results[_call_id(turn)] for turn in range(len(self._results))]

    def __call__(self, seen):
        body, path = seen.body(), seen.target.partition("?")[0]
        protocol = {"messages": self._messages, "responses": self._responses}.get(path.rpartition("/")[2])
        if seen.method != "POST" or protocol is None:
            return response(status="404 Not Found")
        events = protocol(json.loads(body))
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return response(stream.encode(), "Content-Type: text/event-stream")

    def _next(self, tools, results):
        """Side requests, such as one for a title, come without tools."""
        self.offered = tools or self.offered
        self._results |= {key: one if isinstance(one, str) else json.dumps(one) for key, one in results}
        turn = len(self._results)
        return _call_id(turn), self.script[turn] if tools and turn < len(self.script) else None

    def _messages(self, request):
        contents = [one["content"] for one in request["messages"] if isinstance(one["content"], list)]
        results = [
            (block["tool_use_id"], block["content"])
            for content in contents
            for block in content
            if block["type"] == "tool_result"
        ]
        call_id, use = self._next(request.get("tools"), results)
        if use:
            block = {"type": "tool_use", "id": call_id, "name": use.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(use.given)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{call_id}", "role": "assistant", "model": request["model"], "usage": usage}
        return [
            {"type": "message_start", "message": message | {"type": "message", "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": "tool_use" if use else "end_turn"},
                "usage": usage,
            },
            {"type": "message_stop"},
        ]

    def _responses(self, request):
        items = request["input"]
        results = [(one["call_id"], one["output"]) for one in items if one["type"].endswith("_call_output")]
        tools = [tool for holder in (request, *items) for tool in holder.get("tools") or ()]
        call_id, use = self._next(tools, results)
        if use is None:
            item = {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "done"}],
            }
        elif isinstance(use.given, str):
            item = {"type": "custom_tool_call", "call_id": call_id, "name": use.tool, "input": use.given}
        else:
            arguments = json.dumps(use.given)
            item = {"type": "function_call", "call_id": call_id, "name": use.tool, "arguments": arguments}
        return [
            {"type": "response.created", "response": {"id": call_id}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": call_id}},
        ]


def _call_id(turn):
    return f"call_{turn}"
