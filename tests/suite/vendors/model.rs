//! A scripted model for every vendor. It answers in the API that it is asked in.

use std::io::Write;
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::WAIT_TIMEOUT;
use crate::support::http::Server;

pub struct AnyModel {
    pub url: String,
    requests: Receiver<Request>,
    _alive: Arc<()>,
}

pub struct Request {
    pub body: Value,
    out: TcpStream,
}

impl AnyModel {
    /// It answers by itself what is no turn of an agent's, such as a request for a title.
    pub fn start() -> Self {
        let (server, (sender, requests), _alive) = (Server::start(), channel(), Arc::new(()));
        let (url, alive) = (format!("http://{}", server.address), Arc::downgrade(&_alive));
        std::thread::spawn(move || {
            while Weak::upgrade(&alive).is_some() {
                let Some((body, out)) = server.next_within(Duration::from_millis(100)) else {
                    continue;
                };
                match (Request { body, out }) {
                    request if request.path().contains("count") => request.send(
                        200,
                        "application/json",
                        r#"{"input_tokens": 9, "totalTokens": 9}"#,
                    ),
                    request if request.body["tools"].as_array().is_none_or(Vec::is_empty) => {
                        request.say("Untitled")
                    }
                    request => drop(sender.send(request)),
                }
            }
        });
        Self { url, requests, _alive }
    }

    #[track_caller]
    pub fn next(&self) -> Request {
        self.within(WAIT_TIMEOUT).expect("a request to the model")
    }

    pub fn within(&self, limit: Duration) -> Option<Request> {
        self.requests.recv_timeout(limit).ok()
    }
}

impl Request {
    fn path(&self) -> &str {
        self.body["path"].as_str().unwrap()
    }

    /// The whole request, as JSON.
    pub fn heard(&self) -> String {
        self.body.to_string()
    }

    pub fn say(self, text: &str) {
        self.answer(Ok(text));
    }

    pub fn call(self, tool: &str, args: Value) {
        self.answer(Err((tool, args)));
    }

    pub fn fail(self, status: u16, message: &str) {
        let body = json!({"type": "error", "error": {"type": "api_error", "code": status, "message": message}});
        self.send(status, "application/json", &body.to_string());
    }

    /// Text, or else a tool call. Each costs 1,000 tokens in and 100 out.
    fn answer(self, turn: Result<&str, (&str, Value)>) {
        let id = format!("id{}", fastrand::u64(..));
        let events = match self.path() {
            path if path.contains("generatecontent") => {
                let part = turn.map_or_else(
                    |(name, args)| json!({"functionCall": {"name": name, "args": args}}),
                    |text| json!({"text": text}),
                );
                let usage = json!({"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100});
                let whole = json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}], "usageMetadata": usage});
                if !path.contains("stream") {
                    return self.send(200, "application/json", &whole.to_string());
                }
                vec![whole]
            }
            path if path.contains("/messages") => {
                let (block, delta, stop) = match turn {
                    Ok(text) => (
                        json!({"type": "text", "text": ""}),
                        json!({"type": "text_delta", "text": text}),
                        "end_turn",
                    ),
                    Err((name, args)) => (
                        json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                        json!({"type": "input_json_delta", "partial_json": args.to_string()}),
                        "tool_use",
                    ),
                };
                let message = json!({"id": id, "type": "message", "role": "assistant", "model": self.body["model"], "content": [], "usage": {"input_tokens": 1000, "output_tokens": 0}});
                vec![
                    json!({"type": "message_start", "message": message}),
                    json!({"type": "content_block_start", "index": 0, "content_block": block}),
                    json!({"type": "content_block_delta", "index": 0, "delta": delta}),
                    json!({"type": "content_block_stop", "index": 0}),
                    json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 100}}),
                    json!({"type": "message_stop"}),
                ]
            }
            path if path.contains("/responses") => {
                let item = match turn {
                    Ok(text) => {
                        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
                    }
                    Err((name, args)) => {
                        let (namespace, name) = name
                            .split_once('.')
                            .map_or((None, name), |(space, name)| (Some(space), name));
                        json!({"type": "function_call", "call_id": id, "namespace": namespace, "name": name, "arguments": args.to_string()})
                    }
                };
                let usage =
                    json!({"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100});
                vec![
                    json!({"type": "response.created", "response": {"id": id}}),
                    json!({"type": "response.output_item.done", "item": item}),
                    json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
                ]
            }
            _ => {
                let (delta, stop) = match turn {
                    Ok(text) => (json!({"role": "assistant", "content": text}), "stop"),
                    Err((name, args)) => {
                        let call = json!({"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": args.to_string()}});
                        (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
                    }
                };
                let chunk = |choice, usage| json!({"id": id, "object": "chat.completion.chunk", "created": 1, "model": self.body["model"], "choices": [choice], "usage": usage});
                let usage =
                    json!({"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100});
                vec![
                    chunk(json!({"index": 0, "delta": delta}), Value::Null),
                    chunk(json!({"index": 0, "delta": {}, "finish_reason": stop}), usage),
                ]
            }
        };
        let line = |event: &Value| {
            format!(
                "{}data: {event}\n\n",
                event["type"].as_str().map(|kind| format!("event: {kind}\n")).unwrap_or_default()
            )
        };
        let done = if self.path().contains("chat/") { "data: [DONE]\n\n" } else { "" };
        self.send(200, "text/event-stream", &(events.iter().map(line).collect::<String>() + done));
    }

    /// The agent may have hung up.
    fn send(mut self, status: u16, kind: &str, body: &str) {
        let head = format!(
            "HTTP/1.1 {status} X\r\nContent-Type: {kind}\r\nConnection: close\r\nContent-Length: {}",
            body.len()
        );
        write!(self.out, "{head}\r\n\r\n{body}").ok();
    }
}
