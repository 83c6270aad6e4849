//! The real claude and codex CLIs, against stand-ins for their APIs.

use lab::tools::{CLAUDE, CODEX, Tool};
use lab::{Lab, Reply, Request};
use serde_json::{Value, json};

use crate::{DUMP_EVERYTHING, Witness, assert_not_kept};

pub const KEY: &str = "sk-made-up-key-0123456789abcdef";
/// What each stand-in model has its agent run. The variables are those of the agent's own shell.
const EDIT: &str = "echo edited >> README.md; env > agent-variables";

fn events(events: &[Value]) -> Reply {
    let event = |event: &Value| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap()
        )
    };
    Reply::new(200, events.iter().map(event).collect::<String>())
        .header("content-type", "text/event-stream")
}

pub fn anthropic(request: &Request) -> Reply {
    if request.path.split('?').next() != Some("/v1/messages") {
        return Reply::json(404, &json!({}));
    }
    let has_edited = request.json()["messages"]
        .to_string()
        .contains("tool_use_id");
    let (block, delta, stop) = if has_edited {
        let delta = json!({"type": "text_delta", "text": "all done"});
        (json!({"type": "text", "text": ""}), delta, "end_turn")
    } else {
        let call = json!({"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}});
        let input = json!({"command": EDIT}).to_string();
        (
            call,
            json!({"type": "input_json_delta", "partial_json": input}),
            "tool_use",
        )
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    events(&[
        json!({"type": "message_start", "message": {
            "id": format!("msg_{stop}"), "type": "message", "role": "assistant", "content": [],
            "model": request.json()["model"], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

pub fn openai(request: &Request) -> Reply {
    if request.method != "POST" {
        // This status makes codex give up on WebSocket at once.
        return Reply::json(426, &json!({}));
    }
    let item = if request.json()["input"].to_string().contains("call_1") {
        json!({"type": "message", "role": "assistant", "id": "msg_1",
            "content": [{"type": "output_text", "text": "all done"}]})
    } else {
        json!({"type": "function_call", "call_id": "call_1", "name": "exec_command",
            "arguments": json!({"cmd": EDIT, "login": false}).to_string()})
    };
    events(&[
        json!({"type": "response.created", "response": {"id": "resp_1"}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "resp_1"}}),
    ])
}

/// Runs the agent under its preset alone, and checks its edit and that its key stayed outside.
fn edit_with(lab: &Lab, tool: &Tool, variable: &str, command: &str) {
    lab.repo();
    lab.tool(tool);
    let script = format!("{command} < /dev/null && {{ {DUMP_EVERYTHING}; }}");
    let attempt = lab.attempt(&format!("--preset {}", tool.name), &script);
    let out = attempt.env(variable, KEY).run().ok();
    let out = out.prints("all done").prints("ams-placeholder-").never(KEY);
    let edited = lab.git(["show", &format!("ams/{}:README.md", out.id())]);
    assert!(edited.contains("edited"), "{out}");
    assert_not_kept(lab, KEY);
}

#[test]
fn claude_finishes_an_edit_without_holding_its_key() {
    let lab = Lab::new();
    let api = Witness::at(&lab, "api.anthropic.com", anthropic);
    let command = "claude --print --permission-mode acceptEdits --allowedTools Read Bash -- edit";
    edit_with(&lab, &CLAUDE, "ANTHROPIC_API_KEY", command);
    let turns = api
        .take()
        .into_iter()
        .filter(|r| r.path.starts_with("/v1/messages"));
    let keys: Vec<_> = turns
        .map(|turn| turn.header("x-api-key") == Some(KEY))
        .collect();
    assert!(keys.len() >= 2 && !keys.contains(&false), "{keys:?}");
}

#[test]
fn codex_finishes_an_edit_without_holding_its_key() {
    let lab = Lab::new();
    let api = Witness::at(&lab, "api.openai.com", openai);
    edit_with(&lab, &CODEX, "OPENAI_API_KEY", "codex exec edit");
    let bearer = format!("Bearer {KEY}");
    let turns = api.take().into_iter().filter(|r| r.method == "POST");
    let keys: Vec<_> = turns
        .map(|turn| turn.header("authorization") == Some(&bearer))
        .collect();
    assert_eq!(keys, [true, true]);
}
