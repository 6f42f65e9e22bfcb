//! The scripted model: an OpenAI-compatible server on loopback whose answers come from the test
//! itself. A request that the test has not answered yet is a model that is still thinking.

use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{PATIENCE, Sandbox};

pub struct Model(tiny_http::Server);

impl Model {
    /// Starts the server and makes it pi's default model.
    pub fn start(sandbox: &Sandbox) -> Self {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let provider = json!({
            "baseUrl": format!("http://{}/v1", server.server_addr()),
            "api": "openai-completions",
            "apiKey": "none",
            "models": [{"id": "small"}, {"id": "large"}],
        });
        let files = [
            ("models.json", json!({"providers": {"scripted": provider}})),
            ("settings.json", json!({"defaultProvider": "scripted", "defaultModel": "small"})),
        ];
        for (name, value) in files {
            fs::write(sandbox.agent_dir.join(name), value.to_string()).unwrap();
        }
        Self(server)
    }

    #[track_caller]
    pub fn next(&self) -> Request {
        let mut http = self.0.recv_timeout(PATIENCE).unwrap().expect("a request to the model");
        let body = serde_json::from_reader(http.as_reader()).unwrap();
        Request { body, out: http.into_writer(), streaming: false }
    }

    /// Answers "ok" until a request has the text. A notice that races a turn's end may take the next.
    #[track_caller]
    pub fn next_hearing(&self, text: &str) -> Request {
        loop {
            match self.next() {
                request if request.heard().contains(text) => return request,
                request => request.say("ok"),
            }
        }
    }
}

pub struct Request {
    pub body: Value,
    out: Box<dyn Write + Send>,
    streaming: bool,
}

impl Request {
    fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    pub fn roles(&self) -> Vec<&str> {
        self.messages().iter().map(|message| message["role"].as_str().unwrap()).collect()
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

    fn finish(mut self, reason: &str) {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
        self.event(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}));
        self.event("[DONE]");
        self.send("0\r\n\r\n");
    }

    fn event(&mut self, data: impl std::fmt::Display) {
        if !std::mem::replace(&mut self.streaming, true) {
            self.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n");
            self.send("Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n");
        }
        let event = format!("data: {data}\n\n");
        self.send(&format!("{:x}\r\n{event}\r\n", event.len()));
    }

    /// pi may have hung up, as after Esc.
    fn send(&mut self, text: &str) {
        self.out.write_all(text.as_bytes()).and_then(|()| self.out.flush()).ok();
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
