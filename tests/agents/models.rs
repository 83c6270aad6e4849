//! Stand-in models. Each has its agent run one command for a prompt, and then says "all done".
//! The command is what the prompt has between `«` and `»`, or else [`EDIT`].

use lab::{Reply, Request};
use serde_json::{Value, json};

pub const KEY: &str = "sk-made-up-key-0123456789abcdef";
/// The variables are those of the agent's own shell.
const EDIT: &str = "echo edited >> README.md; env > agent-variables";

fn events(events: &[Value]) -> Reply {
    let event = |event: &Value| {
        let name = event["type"]
            .as_str()
            .map(|name| format!("event: {name}\n"));
        format!("{}data: {event}\n\n", name.unwrap_or_default())
    };
    Reply::new(200, events.iter().map(event).collect::<String>())
        .header("content-type", "text/event-stream")
}

/// `None` once the latest prompt's command has a `result`. A prompt without a command gets one only
/// as the conversation's first.
fn command(conversation: &Value, result: &str) -> Option<String> {
    let text = conversation.to_string();
    match text
        .rsplit_once('«')
        .and_then(|(_, rest)| rest.split_once('»'))
    {
        Some((command, after)) if command.is_empty() || after.contains(result) => None,
        Some((command, _)) => Some(serde_json::from_str(&format!("\"{command}\"")).unwrap()),
        None => (!text.contains(result)).then(|| EDIT.to_owned()),
    }
}

pub fn anthropic(request: &Request) -> Reply {
    if request.path.split('?').next() != Some("/v1/messages") {
        return Reply::json(404, &json!({}));
    }
    let (asked, number) = (request.json(), request.body.len());
    let mut tools = asked["tools"].as_array().into_iter().flatten();
    let shell = tools.find(|tool| tool["name"] == "Bash" || tool["name"] == "bash");
    let (block, delta, stop) = match shell.zip(command(&asked["messages"], "tool_use_id")) {
        Some((shell, command)) => {
            let input = json!({"command": command, "description": "work"}).to_string();
            (
                json!({"type": "tool_use", "id": format!("toolu_{number}"), "name": shell["name"], "input": {}}),
                json!({"type": "input_json_delta", "partial_json": input}),
                "tool_use",
            )
        }
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "all done"}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    events(&[
        json!({"type": "message_start", "message": {
            "id": format!("msg_{number}"), "type": "message", "role": "assistant", "content": [],
            "model": asked["model"], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

pub fn openai(request: &Request) -> Reply {
    if request.path.contains("/accounts/check") {
        let account = json!({"id": "a1", "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"});
        return Reply::json(200, &json!({"accounts": [account]}));
    }
    if request.method != "POST" {
        // This status makes codex give up on WebSocket at once.
        return Reply::json(426, &json!({}));
    }
    let number = request.body.len();
    let item = match command(&request.json()["input"], "function_call_output") {
        Some(command) => {
            json!({"type": "function_call", "call_id": format!("call_{number}"), "name": "exec_command",
            "arguments": json!({"cmd": command, "login": false, "yield_time_ms": 30_000}).to_string()})
        }
        None => json!({"type": "message", "role": "assistant", "id": format!("msg_{number}"),
            "content": [{"type": "output_text", "text": "all done"}]}),
    };
    events(&[
        json!({"type": "response.created", "response": {"id": "resp_1"}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "resp_1"}}),
    ])
}

pub fn google(request: &Request) -> Reply {
    let part = match command(&request.json()["contents"], "functionResponse") {
        Some(command) => {
            json!({"functionCall": {"name": "run_shell_command", "args": {"command": command}}})
        }
        None => json!({"text": "all done"}),
    };
    let answer = json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]});
    match request.path.contains("stream") {
        true => events(&[answer]),
        false => Reply::json(200, &answer),
    }
}

/// OpenAI's older API. It answers with a whole file, which aider writes.
pub fn chat(request: &Request) -> Reply {
    let message =
        json!({"role": "assistant", "content": "all done\n\nREADME.md\n```\nedited\n```\n"});
    let answer = |key: &str| {
        json!({"id": "1", "created": 1, "model": request.json()["model"],
            "choices": [{"index": 0, key: message, "finish_reason": "stop"}]})
    };
    match request.json()["stream"] == true {
        true => events(&[answer("delta")]),
        false => Reply::json(200, &answer("message")),
    }
}
