//! The scripted model: an OpenAI-compatible server on loopback whose answers come from the test
//! itself. A request that the test has not answered yet is a model that is still thinking.

use std::cell::RefCell;
use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::http::Server;
use super::{Sandbox, WAIT_TIMEOUT};

pub struct Model {
    server: Server,
    /// Requests that came while the test was waiting for another.
    parked: RefCell<Vec<Request>>,
}

impl Model {
    /// Starts the server and makes it pi's default model. Each turn costs 110 tokens and $0.25.
    pub fn start(sandbox: &Sandbox) -> Self {
        let server = Server::start();
        let cost = json!({"input": 1250, "output": 12500, "cacheRead": 0, "cacheWrite": 0});
        let provider = json!({
            "baseUrl": format!("http://{}/v1", server.address),
            "api": "openai-completions",
            "apiKey": "none",
            "models": [{"id": "small", "cost": cost}, {"id": "large", "cost": cost, "reasoning": true}, {"id": "third", "cost": cost}],
        });
        let retry = json!({"maxRetries": 1, "baseDelayMs": 1});
        let files = [
            ("models.json", json!({"providers": {"scripted": provider}})),
            (
                "settings.json",
                json!({"defaultProvider": "scripted", "defaultModel": "small", "retry": retry}),
            ),
        ];
        for (name, value) in files {
            fs::write(sandbox.agent_dir.join(name), value.to_string()).unwrap();
        }
        Self { server, parked: RefCell::default() }
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.server.address)
    }

    #[track_caller]
    pub fn next(&self) -> Request {
        self.next_where(|_| true)
    }

    #[track_caller]
    pub fn next_where(&self, wanted: impl Fn(&Request) -> bool) -> Request {
        let mut parked = self.parked.borrow_mut();
        loop {
            if let Some(at) = parked.iter().position(&wanted) {
                return parked.remove(at);
            }
            let Some(request) = self.receive(WAIT_TIMEOUT) else {
                let others: Vec<_> = parked.iter().map(Request::news).collect();
                panic!("gave up waiting for a request to the model; it has only {others:?}");
            };
            parked.push(request);
        }
    }

    fn receive(&self, limit: Duration) -> Option<Request> {
        let (body, out) = self.server.next_within(limit)?;
        Some(Request { body, out, streaming: false })
    }

    /// The next request of the worker whose prompt has this text.
    #[track_caller]
    pub fn worker(&self, prompt: &str) -> Request {
        self.next_where(|request| request.is_worker() && request.heard().contains(prompt))
    }

    #[track_caller]
    pub fn parent(&self) -> Request {
        self.next_where(|request| !request.is_worker())
    }

    /// Answers a request, if one comes soon. Its sender may die at any moment.
    pub fn answer_any(&self, text: &str) {
        if let Some(request) = self.soon() {
            request.say(text);
        }
    }

    pub fn soon(&self) -> Option<Request> {
        self.receive(Duration::from_millis(50))
    }

    /// Whether every request so far has been taken. Ask only once those who could send have ended.
    pub fn is_idle(&self) -> bool {
        self.parked.borrow().is_empty() && self.receive(Duration::ZERO).is_none()
    }

    /// Answers "ok" until a request has the text. A notice that races a turn's end may take the next.
    #[track_caller]
    pub fn next_hearing(&self, text: &str) -> Request {
        loop {
            match self.parent() {
                request if request.heard().contains(text) => return request,
                request => request.say("ok"),
            }
        }
    }
}

pub struct Request {
    pub body: Value,
    out: TcpStream,
    streaming: bool,
}

impl Request {
    fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    pub fn roles(&self) -> Vec<&str> {
        self.messages().iter().map(|message| message["role"].as_str().unwrap()).collect()
    }

    pub fn system(&self) -> String {
        let is_system = |m: &&Value| m["role"] == "system" || m["role"] == "developer";
        self.messages().iter().filter(is_system).filter_map(|m| m["content"].as_str()).collect()
    }

    pub fn is_worker(&self) -> bool {
        [self.system(), self.heard()].iter().any(|it| it.contains("You are a background worker"))
    }

    /// Checks that this request only adds messages to an earlier one, as a provider's cache needs.
    #[track_caller]
    pub fn assert_extends(&self, earlier: &Value) {
        let mut start = self.body.clone();
        let length = earlier["messages"].as_array().unwrap().len();
        start["messages"].as_array_mut().unwrap().truncate(length);
        assert_eq!(start.to_string(), earlier.to_string());
    }

    pub fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
    }

    /// All that the model has been told, by the person, by tools and by notices.
    pub fn heard(&self) -> String {
        text_of(self.messages())
    }

    /// What the model has not answered yet.
    pub fn news(&self) -> String {
        let answered = self.roles().iter().rposition(|&role| role == "assistant");
        text_of(&self.messages()[answered.map_or(0, |at| at + 1)..])
    }

    /// Sends the first words of an answer.
    pub fn begin(&mut self, text: &str) {
        self.event(
            json!({"choices": [{"index": 0, "delta": {"role": "assistant", "content": text}}]}),
        );
    }

    pub fn say(mut self, text: &str) {
        self.begin(text);
        self.finish("stop");
    }

    pub fn bash(self, command: &str) {
        self.call("bash", json!({"command": command}));
    }

    pub fn fail(mut self, status: u16, message: &str) {
        let body = json!({"error": {"message": message}}).to_string();
        self.send(&format!("HTTP/1.1 {status} Error\r\nContent-Type: application/json\r\n"));
        self.send(&format!("Connection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
    }

    pub fn call(self, tool: &str, args: Value) {
        self.call_all(vec![(tool, args)]);
    }

    pub fn call_all(mut self, calls: Vec<(&str, Value)>) {
        static IDS: AtomicUsize = AtomicUsize::new(0);
        for (index, (name, args)) in calls.into_iter().enumerate() {
            let id = format!("call_{}", IDS.fetch_add(1, Ordering::Relaxed));
            let function = json!({"name": name, "arguments": args.to_string()});
            let call = json!({"index": index, "id": id, "type": "function", "function": function});
            self.event(json!({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}));
        }
        self.finish("tool_calls");
    }

    pub fn finish(mut self, reason: &str) {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
        self.event(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}));
        self.event("[DONE]");
        self.close();
    }

    pub fn close(mut self) {
        self.send("0\r\n\r\n");
    }

    pub fn event(&mut self, data: impl std::fmt::Display) {
        if !std::mem::replace(&mut self.streaming, true) {
            self.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n");
            self.send("Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n");
        }
        let event = format!("data: {data}\n\n");
        self.send(&format!("{:x}\r\n{event}\r\n", event.len()));
    }

    /// pi may have hung up, as after Esc.
    fn send(&mut self, text: &str) {
        self.out.write_all(text.as_bytes()).ok();
    }
}

fn text_of(messages: &[Value]) -> String {
    let told =
        messages.iter().filter(|message| message["role"] == "user" || message["role"] == "tool");
    let texts = told.flat_map(|message| match &message["content"] {
        Value::Array(parts) => parts.iter().map(|part| part["text"].as_str()).collect(),
        text => vec![text.as_str()],
    });
    texts.flatten().collect::<Vec<_>>().join("\n")
}
